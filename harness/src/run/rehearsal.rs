//! Attempts that are never published, which tell a fault of the task's from the agent's.

use super::runner::{Order, Runner};
use super::verdict::conclude;
use crate::agent::Player;
use crate::attempt::{AttemptResult, Halt, Status};
use crate::grade;
use crate::journal::Cause;
use crate::workspace::{self, Identity, Part, Prepared, RunId, Stock};

/// What an attempt came to, and what it shows to be wrong with its task.
pub(super) type Rehearsal = (AttemptResult, Option<String>);

impl Runner<'_> {
    /// An attempt by `nop` or `oracle` that is never published.
    pub fn rehearse(
        &self,
        stock: &Stock,
        is_oracle: bool,
        uid: Option<u32>,
    ) -> Result<Rehearsal, Halt> {
        let player = Player::built_in(self.project, is_oracle);
        let order = Order { stock, player: &player, prompt: None, uid, listener: None };
        self.with_slot(|_, slot| {
            let identity = Identity {
                run_id: RunId::generate(),
                cell_id: stock.stem.clone(),
                repetition: 1,
                attempt: 1,
            };
            let record = Prepared::new(
                identity,
                stock,
                Some(&player.agent.id),
                slot.path().to_owned(),
                None,
            );
            workspace::seed(Some(stock), slot, false, &self.monitor)?;
            self.visit(&record, order, |site| {
                let graded =
                    self.play(site, order, &mut None).and_then(|()| grade::grade(site, Vec::new()));
                let doubt = graded.as_ref().ok().and_then(|graded| graded.doubt.clone());
                let fault = doubt
                    .filter(|doubt| is_oracle || !doubt.needs_solution)
                    .map(|doubt| doubt.message);
                Ok((conclude(site, graded, None)?, fault))
            })
        })
    }

    /// What the task comes to with its own solution, or without one, as it starts.
    pub fn control(&self, Order { stock, uid, .. }: Order<'_>) -> Result<Rehearsal, Halt> {
        self.controls.get(stock.name.clone(), || {
            match self.rehearse(stock, has_solution(stock), uid)? {
                (AttemptResult { error: Some(fault), .. }, _)
                    if fault.cause.is_worth_retrying() =>
                {
                    Err(Halt::Fault(fault))
                }
                rehearsal => Ok(rehearsal),
            }
        })
    }

    /// A task with `needs` counts only where its solution shows that this machine has them.
    pub fn check_needs(&self, order: Order<'_>) -> Result<(), Halt> {
        let stock = order.stock;
        if stock.task.needs.is_empty() {
            return Ok(());
        }
        match has_solution(stock)
            .then(|| self.control(order))
            .transpose()?
            .map(|(result, _)| result)
        {
            Some(result) if result.status == Status::Passed => Ok(()),
            Some(AttemptResult { error: Some(fault), .. }) if fault.cause == Cause::Unsupported => {
                Err(Halt::Fault(fault))
            }
            _ => Err(Halt::fault(Cause::Unsupported, unmet_needs(stock))),
        }
    }
}

pub(super) fn has_solution(stock: &Stock) -> bool {
    stock.part(Part::Solution).is_some() || stock.task.solve.is_some()
}

pub(super) fn unmet_needs(stock: &Stock) -> String {
    let why = if has_solution(stock) {
        "its solution does not pass here"
    } else {
        "it has no solution to try"
    };
    let needs = stock.task.needs.join("; ");
    format!(
        "{why}, and it needs what testbay does not build: {needs}. Install that, or do it in the task's `setup`"
    )
}
