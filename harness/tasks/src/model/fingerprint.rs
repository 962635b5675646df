//! The settings that stored checksums cover, in the form of format version 1.
//!
//! Runs are resumed and compared by those checksums, so no key here may change. A key that is null, false or empty is
//! left out of a checksum, so a new one may be added if it is unset for everything that could be written before.

use serde_json::{Value, json};

use super::{
    Agent, Check, CheckKind, DecidedBy, Focus, JudgeSettings, Preset, Program, Reach, Start, Task,
};

fn merged(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}

fn unless_none(network: &Reach) -> Option<&Reach> {
    Some(network).filter(|network| !network.is_none())
}

impl Task {
    /// What decides a verdict, apart from its files.
    pub fn fingerprint(&self) -> Value {
        let checks: Vec<Value> =
            self.checks.iter().map(|check| check.fingerprint(self.claude.is_some())).collect();
        json!({
            "id": self.id,
            "prompt_text": self.prompt_text(),
            "follow_ups": self.follow_ups,
            "expected_output": self.expected_output,
            "solve": self.solve,
            "solve_network": unless_none(&self.solve_network),
            "check": checks,
            "setup": self.setup,
            "git": self.git,
            "invoke": self.invoke,
            "timeout": self.timeout,
            "allow_hooks": self.allow_hooks,
            "image": self.image_name(),
            "dockerfile": self.dockerfile().and_then(|path| path.as_str().rsplit('/').next()),
            "fallback": self.fallback,
            "keep_servers": self.keep_servers,
            "memory": self.memory,
            "folders": self.folders,
            "workdir": self.workdir,
            "variables": self.variables,
            "mount": self.mounts,
            "needs": self.needs,
            "commands": self.commands,
            "real_servers": self.real_servers,
            "user": self.user,
            "user_turns": self.user_turns,
            "offline": self.is_offline(),
            "case": { "claude": self.claude },
        })
    }
}

impl Check {
    /// In version 1 every check of a task with options for Claude Code had a `grader`, which implied three votes,
    /// `files_only` and `json_only`.
    fn fingerprint(&self, has_grader: bool) -> Value {
        let (mut focus, mut baseline) = (None, None);
        let of_kind = match &self.kind {
            CheckKind::Command(check) => json!({
                "command": check.command,
                "junit": if let DecidedBy::JUnit(report) = &check.decided_by { Some(report) } else { None },
                "libtest": check.decided_by == DecidedBy::Libtest,
                "reward": check.decided_by == DecidedBy::Reward,
                "require": check.require,
                "timeout": check.timeout,
                "network": unless_none(&check.network),
                "env": check.env,
                "visible": check.visible,
                "assets_at": check.assets_at,
                "results_at": check.results_at,
            }),
            CheckKind::Answer(answer, own_focus) => {
                focus = Some(own_focus).filter(|focus| **focus != Focus::Answer);
                json!({ "answer": answer })
            }
            CheckKind::File(file) => {
                json!({ "file": file, "files_only": file.files_only != has_grader })
            }
            CheckKind::Tool(tool) => {
                json!({ "tool": tool, "json_only": tool.json_only != has_grader })
            }
            CheckKind::Skill(skill) => json!({ "skill": skill }),
            CheckKind::Judge(judge) => {
                (focus, baseline) = (judge.focus.as_ref(), judge.baseline.as_ref());
                let votes = judge.votes.unwrap_or(1);
                let votes = Some(votes).filter(|votes| *votes != if has_grader { 3 } else { 1 });
                json!({ "judge": judge.assertions, "votes": votes, "sees_all": has_grader && focus.is_none() })
            }
        };
        let is_plain = focus.is_none()
            && baseline.is_none()
            && self.needs_skills == self.skill().is_some_and(|skill| skill.used);
        let grader = json!({ "focus": focus.unwrap_or(&Focus::Answer), "baseline": baseline, "is_with_only": self.needs_skills });
        let grader = Some(grader).filter(|_| has_grader || !is_plain);
        merged(
            json!({ "name": self.name, "weight": self.weight, "command": "", "grader": grader }),
            of_kind,
        )
    }
}

impl Program {
    fn fingerprint(&self) -> Value {
        let start = match &self.start {
            Start::Command { script, stream } => json!({ "command": script, "stream": stream }),
            Start::Acp(script) => json!({ "acp": script }),
            Start::Preset { preset: Preset::BuiltIn(vendor), args } => {
                json!({ "preset": vendor, "args": args })
            }
            Start::Preset { preset: Preset::Custom(custom), args } => {
                json!({ "preset": "custom", "custom_preset": custom, "args": args })
            }
            Start::Api(api) => json!({ "api": api }),
            Start::Replay(path) => json!({ "replay": path }),
            Start::Unset | Start::Nop | Start::Oracle => json!({}),
        };
        let rest = json!({
            "provider": self.provider,
            "model": self.model,
            "env": self.env,
            "variables": self.variables,
            "files": self.files,
            "read": self.read,
            "network": self.network,
            "extra_network": self.extra_network,
        });
        merged(start, rest)
    }
}

impl Agent {
    pub fn fingerprint(&self) -> Value {
        let own = json!({
            "id": self.id,
            "skills": self.skills,
            "plugins": self.plugins,
            "skills_dir": self.skills_dir,
            "timeout": self.timeout,
            "memory": self.memory,
            "processes": self.processes,
            "error_exit_codes": self.error_exit_codes,
        });
        merged(own, self.program.fingerprint())
    }
}

impl JudgeSettings {
    pub fn fingerprint(&self) -> Value {
        let own = json!({ "votes": self.votes, "max_evidence": self.max_evidence, "timeout": self.timeout });
        merged(own, self.program.fingerprint())
    }
}
