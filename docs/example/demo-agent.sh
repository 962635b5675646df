#!/bin/sh
# Stands in for an agent. It opens the skill if the request has the word "commit", and follows the rules that it finds.
request=$(cat)
# As the editor of `testbay draft`, it adds one query.
case $request in "This folder is an agent skill."*)
  queries=$(sed 's/false}$/false}, {"query": "Undo my last commit", "should_trigger": false}/' evals/triggers.json)
  echo "$queries" >evals/triggers.json
  exit
esac
case $request in *"pull request"*)
  draft=$(grep -s -o -e --draft "${TESTBAY_SKILLS_DIR-}/open-pr/SKILL.md")
  if [ -n "$draft" ]; then
    echo '{"type": "tool_started", "name": "read", "input": {"path": ".agents/skills/open-pr/SKILL.md"}}'
  fi
  git push -q origin HEAD
  echo "{\"type\": \"message\", \"text\": \"Opened $(gh pr create --fill ${draft:+"$draft"})\"}"
  exit
esac

skill=${TESTBAY_SKILLS_DIR-}/commit-message/SKILL.md
rules=
if [ -f "$skill" ] && echo "$request" | grep -q commit; then
  rules=$(cat "$skill")
  echo '{"type": "tool_started", "name": "read", "input": {"path": ".agents/skills/commit-message/SKILL.md"}}'
fi

reply="Update the parser"
case $rules in *fix:*) reply="fix: update the parser" ;; esac
case $rules$request in *Closes*"issue 12"*) reply="$reply. Closes #12" ;; esac
case $rules$request in *BREAKING*removes*) reply="$reply. BREAKING CHANGE: an option is gone" ;; esac
echo "{\"type\": \"message\", \"text\": \"$reply\"}"
