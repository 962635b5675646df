use proptest::prelude::*;

use super::*;
use crate::agent::Accounting;
use crate::run::budget::Limit;

const ARMS: usize = 2;

fn queue(
    tasks: usize,
    repetitions: u32,
    accounting: Accounting,
    limit: Limit,
    jobs: usize,
) -> Queue {
    let of_repetition = |repetition| {
        let item = move |index| Item {
            task: index / ARMS,
            repetition,
            kind: Some(Kind::Agent(0, accounting)),
            is_judged: true,
        };
        (0..tasks * ARMS).map(item)
    };
    let mut queue = Queue::new(Ledger::new(limit, 0.0), jobs);
    queue.load((1..=repetitions).flat_map(of_repetition).collect());
    queue
}

fn start_all(queue: &mut Queue, rate_limits: u64) -> Vec<usize> {
    std::iter::from_fn(|| {
        if let Next::Start(position) = queue.next(rate_limits) { Some(position) } else { None }
    })
    .collect()
}

fn went_well() -> Lesson {
    Lesson { is_complete: true, judge_answered: Some(true), ..Lesson::default() }
}

const NO_LIMIT: Limit = Limit { usd: f64::INFINITY, is_explicit: false };

proptest! {
    #![proptest_config(testbay_base::testkit::seeded(300))]

    /// Each trial is charged in `calls` steps, and is ended if the ledger says so.
    #[test]
    fn a_budget_is_overshot_by_one_group_at_most(
        costs in prop::collection::vec(prop_oneof![0.001..0.1, 0.1..9.0], 1..12),
        usd in 0.5..40.0,
        jobs in 1..33_usize,
        is_metered: bool,
    ) {
        let (accounting, calls) = if is_metered { (Accounting::Metered, 50) } else { (Accounting::Reported, 1) };
        let mut queue = queue(costs.len(), 3, accounting, Limit { usd, is_explicit: true }, jobs);
        let (mut running, mut started) = (VecDeque::new(), 0);
        loop {
            let more = start_all(&mut queue, 0);
            started += more.len();
            running.extend(more.into_iter().map(|position| (position, calls)));
            let Some((position, calls_left)) = running.pop_front() else { break };
            if calls_left == 0 || (is_metered && !queue.ledger.may_go_on(position)) {
                queue.finish(position, Lesson { is_complete: calls_left == 0, ..went_well() });
            } else {
                queue.ledger.charge(position, costs[queue.items[position].task] / f64::from(calls));
                running.push_back((position, calls_left - 1));
            }
        }
        let group = ARMS as f64 * costs.iter().copied().fold(0.0, f64::max);
        prop_assert!(queue.ledger.spent_usd <= usd + group + 1e-6, "{} of {usd}", queue.ledger.spent_usd);
        prop_assert_eq!(started % ARMS, 0);
        prop_assert_eq!(queue.stop.is_some(), started < queue.items.len());
        // It stops only when the money is nearly gone.
        prop_assert!(queue.stop.is_none() || queue.ledger.spent_usd > usd - group - 1e-6);
    }
}

#[test]
fn one_trial_leads_and_the_rest_follow_together() {
    let mut queue = queue(3, 3, Accounting::Metered, Limit { usd: 20.0, is_explicit: false }, 32);
    assert_eq!(start_all(&mut queue, 0), [0]);
    queue.ledger.charge(0, 0.1);
    queue.finish(0, went_well());
    assert_eq!(start_all(&mut queue, 0), Vec::from_iter(1..18));
}

#[test]
fn a_judge_that_fails_on_several_tasks_stops_the_run_and_one_that_then_answers_does_not() {
    for (answers, stop) in [([false; 3], Some(Stop::Refused)), ([false, false, true], None)] {
        let mut queue = queue(3, 1, Accounting::Metered, NO_LIMIT, 8);
        for (position, answered) in answers.into_iter().enumerate() {
            assert_eq!(start_all(&mut queue, 0), [position]);
            queue.finish(position, Lesson { judge_answered: Some(answered), ..went_well() });
        }
        assert_eq!(queue.stop, stop);
    }
}

#[test]
fn rate_limits_halve_the_trials_at_a_time_until_they_cease() {
    let mut queue = queue(50, 1, Accounting::Metered, NO_LIMIT, 8);
    let mut running = VecDeque::from(start_all(&mut queue, 0));
    let mut after_one_ends = |rate_limits| {
        queue.finish(running.pop_front().unwrap(), went_well());
        running.extend(start_all(&mut queue, rate_limits));
        running.len()
    };
    assert_eq!([0, 5, 5, 5, 5, 5, 5, 5, 5].map(&mut after_one_ends), [8, 7, 6, 5, 5, 6, 7, 8, 8]);
}
