//! A request in the gateway's hands, and what the gateway can say to it in the server's place.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::message::{Code, Fault, Id, Message, PROGRESS};

/// A request that has been taken in, and neither sent nor answered.
pub(super) struct Request {
    pub id: Id,
    pub message: Message,
    /// Cleared if the request is given up.
    pub wanted: Arc<AtomicBool>,
}

impl Request {
    pub fn is_wanted(&self) -> bool {
        self.wanted.load(Ordering::SeqCst)
    }

    pub fn failure(&self, fault: &Fault) -> Message {
        fault.to(Some(self.id.clone()))
    }

    /// For a tool, a result that the model can read. Nothing else has such a form.
    pub fn denial(&self, words: String) -> Message {
        if self.message.method() != "tools/call" || !self.message.params()["task"].is_null() {
            return self.failure(&Fault::new(Code::Denied, words));
        }
        let text = format!("ambitgate {words}. The tool was not called.");
        self.success(json!({"content": [{"type": "text", "text": text}], "isError": true}))
    }

    pub fn listing(&self, mut nothing: Value) -> Message {
        if self.message.version().is_some() {
            nothing["ttlMs"] = 0.into();
            nothing["cacheScope"] = "private".into();
        }
        self.success(nothing)
    }

    fn success(&self, mut result: Value) -> Message {
        if self.message.version().is_some() {
            result["resultType"] = "complete".into();
        }
        Message::success(self.id.clone(), result)
    }

    /// Progress must rise, and the server's own starts at zero, so this counts up from below.
    pub fn countdown(&self, seconds_left: u64, words: String) -> Option<Message> {
        let token = Id::of(&self.message.params()["_meta"]["progressToken"])?;
        let progress = (-1_i64).saturating_sub_unsigned(seconds_left);
        let params = json!({"progressToken": token, "progress": progress, "message": words});
        Some(Message::notification(PROGRESS, params))
    }
}
