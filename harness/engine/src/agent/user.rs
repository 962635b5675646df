//! The user's side of a conversation. A driver takes one turn, and then asks for the next message.

use super::AgentContext;
use super::summary::EventSummary;
use crate::stand_in::StandIns;

pub(super) struct User<'a> {
    follow_ups: std::slice::Iter<'a, String>,
    stand_ins: &'a StandIns<'a>,
}

impl<'a> User<'a> {
    pub fn new(context: AgentContext<'a>) -> Self {
        Self { follow_ups: context.task.config.follow_ups.iter(), stand_ins: context.stand_ins }
    }

    /// What they say after a turn that ended well: each follow-up, and then whatever a simulated user answers. `None`
    /// ends the conversation.
    pub fn reply(&mut self, summary: &EventSummary<'_>) -> Option<String> {
        if !summary.can_go_on() {
            return None;
        }
        self.follow_ups.next().cloned().or_else(|| self.stand_ins.user_reply())
    }
}
