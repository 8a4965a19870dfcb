//! Everything that goes to the client: the server's messages, and the gateway's own.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ambitgate_core::text::{quote, shorten};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::calls::Calls;
use super::definitions::{self, Definitions};
use super::guard::{Guard, off_the_runtime};
use super::message::{Code, Fault, Id, Kind, Message, PROGRESS, Unreadable};
use super::names::{colliding, is_reserved};
use super::server::Received;

/// A result, or the words of an error.
type Answer = Result<Value, String>;

pub(super) struct Client {
    guard: Arc<Guard>,
    output: Mutex<Box<dyn Write + Send>>,
    calls: Mutex<Calls>,
    /// The granted names that the server last listed more than once.
    listed_twice: Mutex<HashSet<String>>,
    pub definitions: Definitions,
    /// The gateway's own request, whose answer the client does not get.
    diverted: Mutex<Option<(Id, mpsc::Sender<Answer>)>>,
    /// Until then, what the server writes that is not a message is taken for a banner.
    server_has_spoken: AtomicBool,
}

impl Client {
    pub fn new(guard: Arc<Guard>, output: Box<dyn Write + Send>, timeout: Duration) -> Self {
        let (output, calls) = (Mutex::new(output), Mutex::new(Calls::new(timeout)));
        let (listed_twice, definitions, diverted, server_has_spoken) = Default::default();
        Self { guard, output, calls, listed_twice, definitions, diverted, server_has_spoken }
    }

    pub fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock()
    }

    /// Takes in a request of the gateway's own, and returns where its answer will come.
    pub fn divert(&self, id: &Id, request: &Message) -> Result<mpsc::Receiver<Answer>, Fault> {
        let ((sender, receiver), mut calls) = (mpsc::channel(), self.calls());
        calls.open(id, request)?;
        *self.diverted.lock() = Some((id.clone(), sender));
        calls.mark_sent(id, None);
        Ok(receiver)
    }

    /// A client that has gone also closes the gateway's input, which is what ends it.
    pub fn send(&self, message: &Message) {
        if let Kind::Response(Some(id)) = &message.kind
            && let Some((_, sender)) = self.diverted.lock().take_if(|(own, _)| own == id)
        {
            let words = message.error().and_then(|error| error["message"].as_str());
            let words = || shorten(words.unwrap_or_default(), 1000).to_string();
            return drop(sender.send(message.result().cloned().ok_or_else(words)));
        }
        let mut output = self.output.lock();
        let _ = output.write_all(message.line().as_bytes()).and_then(|()| output.flush());
    }

    /// A line for the operator, which clients keep in their logs.
    pub fn log(&self, line: impl Display) {
        // In one write, as the server's own log goes to the same place.
        let line = format!("ambitgate mcp {}: {line}\n", self.guard.name);
        let _ = io::stderr().write_all(line.as_bytes());
    }

    pub fn is_ambiguous(&self, tool: &str) -> bool {
        is_reserved(tool) || self.listed_twice.lock().contains(tool)
    }

    pub fn receive(&self, received: Received) {
        match received {
            Received::Message(message) => self.relay(message),
            Received::Unreadable(unreadable) => self.refuse(unreadable),
            Received::Failed(id, fault) => self.fail(id, &fault),
            Received::Unusable(tool) => self.log(format_args!(
                "the tool {} is hidden, as {}",
                quote(&tool.name),
                tool.reason
            )),
            Received::Ended(why) => {
                let fault = Fault::new(Code::Internal, &why);
                let unanswered = self.calls().end(why);
                unanswered.into_iter().for_each(|id| self.send(&fault.to(Some(id))));
            }
        }
    }

    fn relay(&self, message: Message) {
        self.server_has_spoken.store(true, Ordering::Relaxed);
        match &message.kind {
            Kind::Response(Some(id)) => {
                let Some(call) = self.calls().answered(id, message.result()) else { return };
                // By its shape too, as a very late listing may come under an id that is used again.
                let lists = |method, member| {
                    let result = message.result();
                    result.is_some_and(|result| call.method == method || result[member].is_array())
                };
                if lists("tools/list", "tools") {
                    return self.send(&self.only_granted(id.clone(), message));
                }
                if lists("tasks/list", "tasks") {
                    let listing = message.with_result(|result| self.calls().tasks.filter(result));
                    return self.send(&listing);
                }
            }
            Kind::Response(None) => {
                let why = "the server could not read a message";
                self.calls().note_noise(&Fault::new(Code::Internal, why));
            }
            Kind::Request(id) => self.calls().note_asked(id.clone()),
            Kind::Notification if message.method() == PROGRESS => {
                let token = Id::of(&message.params()["progressToken"]);
                token.inspect(|token| self.calls().note_progress(token));
            }
            // A subscription can name any task, and its news carries the task's result.
            Kind::Notification if message.method().starts_with("notifications/tasks") => {
                let id = message.params()["taskId"].as_str().unwrap_or_default();
                let lease_id = self.calls().tasks.allowed(id).map(|it| it.asked.lease_id);
                let is_live = |id| off_the_runtime(|| self.guard.denial_reason(id)) == Ok(None);
                if !lease_id.is_some_and(is_live) {
                    return;
                }
            }
            Kind::Notification if message.method() == "notifications/tools/list_changed" => {
                self.definitions.forget();
            }
            Kind::Notification => {
                message.cancels().inspect(|id| self.calls().note_settled(id));
            }
        }
        self.send(&message);
    }

    fn only_granted(&self, id: Id, listing: Message) -> Message {
        let Some(tools) = listing.result().and_then(|result| result["tools"].as_array()) else {
            return Fault::new(Code::Internal, "the server's listing has no `tools`").to(Some(id));
        };
        let colliding = colliding(tools);
        let mut listed_twice = self.listed_twice.lock();
        let (mut shown, mut digests) = (Vec::new(), BTreeMap::new());
        for tool in tools {
            let Some(name) = tool["name"].as_str().filter(|name| self.guard.grants(name)) else {
                continue;
            };
            if !colliding.contains(name) {
                listed_twice.remove(name);
                let (entry, digest) = (self.guard.name.entry(name), definitions::digest(tool));
                match self.guard.breaks_pin(&entry, digest) {
                    true => self.log(format_args!(
                        "the tool `{name}` is hidden, as its definition is not the one that is \
                         pinned; review it, and run `ambitgate mcp tools --pin` again"
                    )),
                    false => shown.push(tool.clone()),
                }
                digests.extend(entry.parse().ok().map(|entry| (entry, digest)));
            } else if listed_twice.insert(name.into()) {
                self.log(format_args!("the tool `{name}` is hidden, as its name is not unique"));
            }
        }
        drop(listed_twice);
        match self.definitions.note(&self.guard, digests) {
            Ok(changed) => {
                changed.iter().for_each(|it| self.log(format_args!("`{it}` has changed")))
            }
            Err(error) => {
                let why = format!("the tools' definitions could not be recorded: {error}");
                return Fault::new(Code::Internal, why).to(Some(id));
            }
        }
        listing.with_result(|result| {
            result["tools"] = Value::Array(shown);
            // Another lease would see another list, so no shared cache may keep this one.
            if ["cacheScope", "ttlMs", "resultType"].iter().any(|key| result.get(key).is_some()) {
                result["cacheScope"] = "private".into();
            }
        })
    }

    fn refuse(&self, Unreadable { fault, id, has_method, .. }: Unreadable) {
        self.log(format_args!("dropped a line of the server's output: {fault}"));
        let fault = Fault::new(Code::Internal, format!("the server's answer is invalid: {fault}"));
        match id {
            _ if has_method => {}
            Some(id) => self.fail(id, &fault),
            None if self.server_has_spoken.load(Ordering::Relaxed) => {
                self.calls().note_noise(&fault);
            }
            None => {}
        }
    }

    fn fail(&self, id: Id, fault: &Fault) {
        let call = self.calls().answered(&id, None);
        if call.is_some() {
            self.send(&fault.to(Some(id)));
        }
    }
}
