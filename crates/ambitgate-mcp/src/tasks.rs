//! The tasks that allowed calls have made. A server may hold other clients' too.

use std::collections::VecDeque;

use ambitgate::Digest;
use serde_json::Value;

use super::allowed::Allowed;

/// Past this, the oldest is forgotten, and so out of reach.
const MAX: usize = 4096;

/// By the digest of each id, since a server's ids can be of any length.
#[derive(Default)]
pub(super) struct Tasks(VecDeque<(Digest, Allowed)>);

impl Tasks {
    /// Notes the task, if any, in the result of a call that was `allowed`.
    pub fn note(&mut self, result: &Value, allowed: &Allowed) {
        let task = if result["resultType"] == "task" { result } else { &result["task"] };
        if let Some(id) = task["taskId"].as_str().filter(|id| self.allowed(id).is_none()) {
            self.0.push_front((Digest::of(id), allowed.clone()));
            self.0.truncate(MAX);
        }
    }

    pub fn allowed(&self, id: &str) -> Option<&Allowed> {
        let wanted = Digest::of(id);
        self.0.iter().find(|(id, _)| *id == wanted).map(|(_, allowed)| allowed)
    }

    /// Takes every other task out of the result of `tasks/list`.
    pub fn filter(&self, result: &mut Value) {
        if let Some(tasks) = result.get_mut("tasks").and_then(Value::as_array_mut) {
            tasks.retain(|task| task["taskId"].as_str().and_then(|id| self.allowed(id)).is_some());
        }
    }
}
