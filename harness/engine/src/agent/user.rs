//! The user's side of a conversation. A driver takes one turn, and then asks for the next message.

use testbay_tasks::model::Task;

use super::summary::EventSummary;

pub(super) struct User<'a> {
    follow_ups: std::slice::Iter<'a, String>,
}

impl<'a> User<'a> {
    pub fn new(task: &'a Task) -> Self {
        Self { follow_ups: task.follow_ups.iter() }
    }

    /// What they say after a turn that ended well. `None` ends the conversation.
    pub fn reply(&mut self, summary: &EventSummary<'_>) -> Option<String> {
        self.follow_ups.next().filter(|_| summary.can_go_on()).cloned()
    }
}
