//! One side of a comparison: a program, its skills, and the arm that it is the baseline of.

use std::collections::HashMap;

use testbay_base::error::Error;
use testbay_base::progress::Monitor;
use testbay_runs::record::Variant;
use testbay_tasks::manifest::Project;
use testbay_tasks::model::{Agent, Id};
use testbay_tasks::skill::{SkillHistory, SkillSet, skills_of};
use testbay_tasks::workspace::ResolvedTask;

#[derive(Default)]
pub(crate) struct Arm {
    /// What results call it.
    pub id: Id,
    /// A baseline has the agent of the arm that it is compared with, and so that arm's id here.
    pub agent: Agent,
    /// How a baseline differs from that arm.
    pub variant: Option<Variant>,
    /// The declared agent that `--model` made it from.
    pub based_on: Option<Id>,
    /// Whether it has a baseline, or is one.
    pub is_compared: bool,
    /// Whether one side of such a comparison lacks a skill.
    pub is_ablated: bool,
    /// Whether it is told to use its skills on every task.
    pub invokes: bool,
    /// The agent's own skills and plugins. A task may add more.
    pub skills: SkillSet,
    /// For a baseline with a removed or edited skill, all of its skills for each task, by the task's name.
    edited_skills: HashMap<String, SkillSet>,
}

/// An agent, and the baselines that it is compared with.
pub(crate) struct Family {
    pub agent: Agent,
    pub based_on: Option<Id>,
    pub baselines: Vec<Variant>,
}

impl Family {
    pub fn id_of(&self, variant: Option<&Variant>) -> Id {
        variant.map_or(self.agent.id.clone(), |variant| {
            Id::like(&format!("{}{}", self.agent.id, variant.suffix()))
        })
    }

    /// The agent's own arm, or with `variant`, one of its baselines.
    pub fn arm(
        &self,
        variant: Option<&Variant>,
        project: &Project,
        tasks: &[ResolvedTask],
        monitor: &Monitor,
    ) -> Result<Arm, Error> {
        let (id, mut agent) = (self.id_of(variant), self.agent.clone());
        if variant.is_some() && project.agent(id.as_str()).is_ok() {
            return Err(Error::usage(format!(
                "the twin of `{}` needs the name `{id}`; rename that agent",
                agent.id
            )));
        }
        if variant == Some(&Variant::NoSkills) {
            agent.skills.clear();
            agent.plugins.clear();
        }
        let mut arm = Arm {
            id,
            skills: skills_of(project, &agent, monitor)?,
            agent,
            variant: variant.cloned(),
            based_on: self.based_on.clone(),
            is_compared: !self.baselines.is_empty(),
            is_ablated: self.baselines.iter().any(Variant::lacks_skills),
            invokes: false,
            edited_skills: HashMap::new(),
        };
        let mut history = SkillHistory::default();
        for task in tasks {
            let edited = match variant {
                Some(Variant::Without(name)) => arm.skills_for(task).without_skill(name),
                Some(Variant::AtRevision { name, commit }) => {
                    history.at_commit(&arm.skills_for(task), name, commit, monitor)?
                }
                Some(Variant::Edited { skill, edit, .. }) => {
                    arm.skills_for(task).edited(skill, edit, monitor)?
                }
                _ => break,
            };
            arm.edited_skills.insert(task.name.clone(), edited);
        }
        Ok(arm)
    }
}

impl Arm {
    /// For an agent that has no skills and is compared with nothing.
    pub fn alone(agent: Agent) -> Self {
        Self { id: agent.id.clone(), agent, ..Self::default() }
    }

    pub fn skills_for(&self, task: &ResolvedTask) -> SkillSet {
        if let Some(edited) = self.edited_skills.get(&task.name) {
            return edited.clone();
        }
        let mut skills = self.skills.clone();
        match self.variant {
            Some(Variant::NoSkills) => skills.merge(&task.skills.without_tested()),
            _ => skills.merge(&task.skills),
        }
        skills
    }
}
