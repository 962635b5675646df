//! From what grading found to `result.json`.

use crate::attempt::{AgentRun, AttemptResult, Fault, Halt, RESULT, SandboxUsed, Site, Status};
use crate::fs::stored::{self, Stored};
use crate::grade::Graded;
use crate::journal::Event;

pub(super) fn conclude(
    site: &Site<'_>,
    graded: Result<Graded, Halt>,
    agent_run: Option<AgentRun>,
) -> Result<AttemptResult, Halt> {
    // A child that Ctrl-C killed has failed through nobody's fault.
    site.monitor.check()?;
    let (graded, error) = match graded {
        Ok(graded) => (graded, None),
        Err(halt) => {
            let Fault { cause, message } = halt.into_fault()?;
            (Graded::default(), Some(Fault { cause, message: site.redact(message.trim_end()) }))
        }
    };
    let failed = graded
        .checks
        .iter()
        .find_map(|check| Some(format!("{} {}", check.name, check.reason.as_ref()?)));
    let failure = graded.rejection.or(failed).map(|failure| {
        match agent_run.as_ref().and_then(|run| run.problem.as_ref()) {
            Some(problem) => format!("the agent {problem}, and {failure}"),
            None => failure,
        }
    });
    let failure = failure.map(|failure| match graded.restored_hooks.first() {
        Some(hook) => {
            format!("{failure}, with `{hook}` put back as a test-runner hook (see `allow_hooks`)")
        }
        None => failure,
    });
    let weight: f64 = graded.checks.iter().map(|check| check.weight).sum();
    let earned: f64 = graded.checks.iter().map(|check| check.weight * check.score).sum();
    Ok(AttemptResult {
        version: AttemptResult::VERSION,
        identity: site.record.identity.clone(),
        task: site.stock.name.clone(),
        agent: site.record.agent.clone(),
        status: match (&error, &failure) {
            (Some(_), _) => Status::Error,
            (_, Some(_)) => Status::Failed,
            _ => Status::Passed,
        },
        score: error.is_none().then(|| if weight > 0.0 { earned / weight } else { 0.0 }),
        reason: error.as_ref().map(|fault| fault.message.clone()).or(failure),
        error,
        agent_run,
        checks: graded.checks,
        restored_hooks: graded.restored_hooks,
        changed_files: graded.changed_files,
        sandbox: SandboxUsed {
            backend: site.arena.backend,
            gaps: site.gaps.take().into_iter().collect(),
        },
        task_checksum: site.stock.checksum,
        finished_at: format!("{:.0}", jiff::Timestamp::now()),
    })
}

/// Written aside and renamed, so that a kill leaves neither half a result nor a stray file.
pub(super) fn save(site: &Site<'_>, result: &AttemptResult) -> Result<(), Halt> {
    let file = site.scratch.write_new(RESULT, &stored::encode(site.root.path(), result)?)?;
    site.scratch.attempt("sync", RESULT.as_ref(), || file.sync_data())?;
    site.scratch.rename(RESULT, site.root, RESULT)?;
    // The result stands, whether or not there is room left to say so.
    let _ = site.note(&Event::Verdict { status: result.status.to_string(), score: result.score });
    Ok(())
}
