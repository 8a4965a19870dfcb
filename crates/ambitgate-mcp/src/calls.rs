//! The client's requests that have no answer yet. Nothing here does I/O.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ambitgate::Digest;
use serde_json::Value;

use super::allowed::{Allowed, Asked};
use super::message::{Code, Fault, Id, Message};
use super::need::LISTEN;
use super::tasks::Tasks;

const MAX_IN_FLIGHT: usize = 1024;
/// A server should not answer a call that is cancelled, so only the latest are remembered.
const MIN_REMEMBERED: usize = 4096;
/// How long calls have left once the server has written something that is not a message. It may
/// be a stray line of its log, or it may have been the answer.
const AFTER_NOISE: Duration = Duration::from_secs(5);

pub(super) struct Calls {
    timeout: Duration,
    open: HashMap<Id, Call>,
    abandoned: Abandoned,
    /// The server's own requests. While the client owes an answer, the server is not late.
    asked: HashSet<Id>,
    retries: VecDeque<Retry>,
    pub tasks: Tasks,
    pub end: Option<End>,
}

/// Calls that were given up on and not answered. A late answer must not pass for a later call's.
#[derive(Default)]
struct Abandoned {
    newer: HashSet<Id>,
    older: HashSet<Id>,
}

/// The server is gone.
pub(super) struct End {
    pub why: String,
    /// When the client first got an error for it.
    pub told_at: Option<Instant>,
}

pub(super) struct Call {
    pub method: String,
    pub allowed: Option<Allowed>,
    progress_token: Option<Id>,
    stage: Stage,
}

enum Stage {
    /// Not sent yet. The flag says that it is still wanted.
    Undecided(Arc<AtomicBool>),
    Sent {
        deadline: Instant,
        noise: Option<Fault>,
    },
    /// Sent, and meant to stay open.
    LongLived,
}

/// An `input_required` result lets the same call be made once more, with the state that it gave.
struct Retry {
    method: String,
    allowed: Allowed,
    state: Digest,
}

impl Calls {
    pub fn new(timeout: Duration) -> Self {
        let (open, abandoned, asked, retries, tasks) = Default::default();
        Self { timeout, open, abandoned, asked, retries, tasks, end: None }
    }

    pub fn is_open(&self, id: &Id) -> bool {
        self.open.contains_key(id)
    }

    /// Takes in a request. The flag that it returns is cleared if the request is given up.
    pub fn open(&mut self, id: &Id, request: &Message) -> Result<Arc<AtomicBool>, Fault> {
        if let Some(end) = &mut self.end {
            end.told_at.get_or_insert_with(Instant::now);
            return Err(Fault::new(Code::Internal, &end.why));
        }
        if self.is_open(id) || self.abandoned.contains(id) {
            return Err(Fault::new(Code::InvalidRequest, "another request has this id"));
        }
        if self.open.len() >= MAX_IN_FLIGHT {
            let why = format!("{MAX_IN_FLIGHT} requests are in flight already");
            return Err(Fault::new(Code::Internal, why));
        }
        if !self.awaits_answers() {
            // What the server asked for a call that is over may never be answered.
            self.asked.clear();
        }
        let wanted = Arc::new(AtomicBool::new(true));
        let call = Call {
            method: request.method().into(),
            allowed: None,
            progress_token: Id::of(&request.params()["_meta"]["progressToken"]),
            stage: Stage::Undecided(wanted.clone()),
        };
        self.open.insert(id.clone(), call);
        Ok(wanted)
    }

    pub fn mark_sent(&mut self, id: &Id, allowed: Option<Allowed>) {
        let Some(call) = self.open.get_mut(id) else { return };
        call.allowed = allowed;
        call.stage = match call.method.as_str() {
            LISTEN | "tasks/result" => Stage::LongLived,
            _ => Stage::Sent { deadline: Instant::now() + self.timeout, noise: None },
        };
    }

    /// Ends a call that the gateway answers itself, and that the server never saw.
    pub fn close(&mut self, id: &Id) {
        self.open.remove(id);
    }

    /// Ends a call for which the server's answer has come. `None` if nobody waits for that.
    pub fn answered(&mut self, id: &Id, result: Option<&Value>) -> Option<Call> {
        self.abandoned.remove(id);
        self.open.get(id).filter(|call| call.is_sent())?;
        let call = self.open.remove(id)?;
        if let (Some(allowed), Some(result)) = (&call.allowed, result) {
            self.tasks.note(result, allowed);
            if result["resultType"] == "input_required" {
                if self.retries.len() >= MAX_IN_FLIGHT {
                    self.retries.pop_front();
                }
                let (method, allowed) = (call.method.clone(), allowed.clone());
                self.retries.push_back(Retry { method, allowed, state: state_of(result) });
            }
        }
        Some(call)
    }

    /// The call that `request` is the retry of, if that was allowed. Each is retried only once.
    pub fn take_retry(&mut self, request: &Message, asked: &Asked) -> Option<Allowed> {
        let params = request.params();
        if params["requestState"].is_null() && params["inputResponses"].is_null() {
            return None;
        }
        let wanted = (request.method(), asked, state_of(params));
        let is_wanted = |it: &Retry| (&*it.method, &it.allowed.asked, it.state) == wanted;
        self.retries.remove(self.retries.iter().position(is_wanted)?).map(|retry| retry.allowed)
    }

    /// Gives up on a call. Returns whether the server has it.
    pub fn abandon(&mut self, id: &Id) -> bool {
        match self.open.remove(id).map(|call| call.stage) {
            None => false,
            Some(Stage::Undecided(wanted)) => {
                wanted.store(false, Ordering::SeqCst);
                false
            }
            Some(_) => {
                self.abandoned.insert(id.clone());
                true
            }
        }
    }

    /// Gives up on the calls that wait for a person, and returns them.
    pub fn abandon_undecided(&mut self) -> Vec<Id> {
        self.abandon_all(|call| !call.is_sent())
    }

    /// Returns the calls that this leaves without an answer.
    pub fn end(&mut self, why: String) -> Vec<Id> {
        let ids = self.abandon_all(|_| true);
        self.end.get_or_insert(End { why, told_at: (!ids.is_empty()).then(Instant::now) });
        ids
    }

    pub fn awaits_answers(&self) -> bool {
        self.open.values().any(|call| matches!(call.stage, Stage::Sent { .. }))
    }

    /// The calls that the server is at work on under a lease.
    pub fn permitted(&self) -> Vec<(Id, Asked)> {
        self.open
            .iter()
            .filter_map(|(id, call)| Some((id.clone(), call.allowed.clone()?.asked)))
            .collect()
    }

    pub fn overdue(&self) -> Vec<(Id, Fault)> {
        let now = Instant::now();
        let silence = || {
            let why = format!("the server gave no answer and no progress for {:?}", self.timeout);
            Fault::new(Code::Timeout, why)
        };
        let overdue = |(id, call): (&Id, &Call)| match &call.stage {
            Stage::Sent { deadline, noise } if *deadline <= now && self.asked.is_empty() => {
                Some((id.clone(), noise.clone().unwrap_or_else(silence)))
            }
            _ => None,
        };
        self.open.iter().filter_map(overdue).collect()
    }

    pub fn note_progress(&mut self, token: &Id) {
        self.extend(|call| call.progress_token.as_ref() == Some(token));
    }

    pub fn note_noise(&mut self, fault: &Fault) {
        for call in self.open.values_mut() {
            if let Stage::Sent { deadline, noise } = &mut call.stage {
                *deadline = (Instant::now() + AFTER_NOISE).min(*deadline);
                *noise = Some(fault.clone());
            }
        }
    }

    pub fn note_asked(&mut self, id: Id) {
        if self.asked.len() < MAX_IN_FLIGHT {
            self.asked.insert(id);
        }
    }

    /// The client has answered the server's request `id`, or the server has cancelled it.
    pub fn note_settled(&mut self, id: &Id) {
        if self.asked.remove(id) {
            self.extend(|_| true);
        } else if self.open.get(id).is_some_and(|call| call.method == LISTEN && call.is_sent()) {
            // This is how a stdio server ends a subscription.
            self.open.remove(id);
        }
    }

    fn extend(&mut self, applies: impl Fn(&Call) -> bool) {
        let deadline = Instant::now() + self.timeout;
        for call in self.open.values_mut() {
            if matches!(call.stage, Stage::Sent { .. }) && applies(call) {
                call.stage = Stage::Sent { deadline, noise: None };
            }
        }
    }

    fn abandon_all(&mut self, applies: impl Fn(&Call) -> bool) -> Vec<Id> {
        let calls = self.open.iter().filter(|(_, call)| applies(call));
        let ids: Vec<_> = calls.map(|(id, _)| id.clone()).collect();
        for id in &ids {
            self.abandon(id);
        }
        ids
    }
}

impl Abandoned {
    fn contains(&self, id: &Id) -> bool {
        self.newer.contains(id) || self.older.contains(id)
    }

    fn insert(&mut self, id: Id) {
        if self.newer.len() == MIN_REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(id);
    }

    fn remove(&mut self, id: &Id) {
        self.newer.remove(id);
        self.older.remove(id);
    }
}

impl Call {
    fn is_sent(&self) -> bool {
        !matches!(self.stage, Stage::Undecided(_))
    }
}

/// `carrier` is the result that gave the state, or the parameters that return it.
fn state_of(carrier: &Value) -> Digest {
    Digest::of(carrier["requestState"].to_string())
}
