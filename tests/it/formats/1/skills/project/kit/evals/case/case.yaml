prompt: Tidy.
max_turns: 3
allowed_tools: [Bash]
scaffold_script: scaffold.sh
graders:
  - {name: says, type: regex, pattern: neat, weight: 2}
  - {name: made, type: regex, pattern: "1", target: {source: file, path: made}}
  - {name: skill, type: tool_used, tool: Skill}
  - {name: none, type: file_exists, path: "*.tmp", exists: false}
  - {name: good, type: llm, criteria: Is neat, focus: trace}
  - {name: better, type: baseline, criteria: Is neat, baseline_file: baseline.txt}
