//! Everything that goes to the server. A call goes only after its decision is recorded.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use ambitgate::check::watch::Watch;
use ambitgate::check::{Check, Checked, LeaseDecision};
use ambitgate_core::text::{Printable, quote};
use parking_lot::Mutex;
use serde_json::json;

use super::allowed::{Allowed, Asked};
use super::client::Client;
use super::forward::Forwarder;
use super::guard::Guard;
use super::message::{CANCELLED, Code, Fault, Id, Kind, Message, Unreadable};
use super::need::{CANCEL_TASK, Need, Use};
use super::pins;
use super::request::Request;
use super::server::{Link, Received};

/// Clients that are kept waiting hear so this often, in seconds.
const REMINDER: u64 = 5;

pub(super) struct Relay {
    guard: Arc<Guard>,
    client: Arc<Client>,
    server: Forwarder,
    /// One for each call that waits for a person.
    waiters: Mutex<Vec<JoinHandle<()>>>,
}

impl Relay {
    pub fn new(guard: Arc<Guard>, client: Arc<Client>, server: Box<dyn Link>) -> Self {
        Self { guard, client, server: Forwarder::new(server), waiters: Mutex::default() }
    }

    /// Handles one line from the client.
    pub fn take(self: &Arc<Self>, line: Result<Message, Unreadable>) {
        let message = match line {
            Ok(message) => message,
            Err(unreadable) => return self.refuse(unreadable),
        };
        match &message.kind {
            Kind::Request(id) => {
                let opened = self.client.calls().open(id, &message);
                return match opened {
                    Ok(wanted) => self.route(Request { id: id.clone(), message, wanted }),
                    Err(fault) => self.object(Some(id.clone()), &fault),
                };
            }
            Kind::Response(id) => id.iter().for_each(|id| self.client.calls().note_settled(id)),
            // Some servers would carry out a call that has no id.
            Kind::Notification if !message.method().starts_with("notifications/") => {
                return self
                    .object(None, &Fault::new(Code::InvalidRequest, "a request needs an id"));
            }
            Kind::Notification => {
                if message.cancels().is_some_and(|id| !self.client.calls().abandon(&id)) {
                    return;
                }
            }
        }
        let _ = self.server.send(message);
    }

    pub fn cancel_overdue_calls(&self) {
        let overdue = self.client.calls().overdue();
        overdue.into_iter().for_each(|(id, fault)| self.cancel(id, &fault));
    }

    pub fn cancel_calls_of_ended_leases(&self) {
        let (permitted, mut polled) = (self.client.calls().permitted(), HashMap::new());
        for (id, Asked { lease_id, expires_at, .. }) in permitted {
            let backend = self.guard.backend.clone();
            let watch = Watch { backend, lease_id, expires_at, token: None };
            let why = match polled.entry(lease_id).or_insert_with(|| watch.poll()) {
                Ok(status) => status.denial_reason().map(|reason| reason.explanation().into()),
                Err(error) => Some(format!("the lease cannot be shown to be live: {error}")),
            };
            why.into_iter().for_each(|why| self.cancel(id.clone(), &Fault::new(Code::Denied, why)));
        }
    }

    /// Withdraws the requests for approval, and ends the server.
    pub fn close(&self) {
        self.client.receive(Received::Ended("the gateway is closing".into()));
        self.server.close();
        for waiter in std::mem::take(&mut *self.waiters.lock()) {
            let _ = waiter.join();
        }
    }

    fn route(self: &Arc<Self>, request: Request) {
        match Need::of(&request.message) {
            Ok(Need::Nothing) => self.forward(request, None),
            Ok(Need::ToSee { grant, nothing }) => {
                match self.guard.lease().and_then(|lease| self.guard.denial_reason(lease.id)) {
                    Ok(None) if grant.is_none_or(|grant| self.guard.grants(grant)) => {
                        self.forward(request, None);
                    }
                    Ok(_) => self.answer(&request, &request.listing(nothing)),
                    Err(error) => self.undecided(&request, &error),
                }
            }
            Ok(Need::Task(id)) => self.follow_task(request, &id),
            Ok(Need::Decision(wanted)) => self.decide(request, wanted),
            Err(fault) => self.answer(&request, &request.failure(&fault)),
        }
    }

    fn follow_task(&self, request: Request, id: &str) {
        let allowed = self.client.calls().tasks.allowed(id).cloned();
        let fault = match allowed {
            None => Fault::new(Code::InvalidParams, "no call through this gateway made that task"),
            // Cancelling needs no grant.
            Some(_) if request.message.method() == CANCEL_TASK => {
                return self.forward(request, None);
            }
            Some(allowed) => match self.guard.denial_reason(allowed.asked.lease_id) {
                Ok(None) => return self.forward(request, Some(allowed)),
                Ok(Some(reason)) => Fault::new(Code::Denied, reason.explanation()),
                Err(error) => return self.undecided(&request, &error),
            },
        };
        self.answer(&request, &request.failure(&fault));
    }

    fn decide(self: &Arc<Self>, request: Request, wanted: Use) {
        let lease = match self.guard.lease() {
            Ok(lease) => lease,
            Err(error) => return self.undecided(&request, &error),
        };
        let digest = wanted.arguments.sha256();
        let asked = Asked {
            lease_id: lease.id,
            expires_at: lease.expires_at,
            name: wanted.name.clone(),
            arguments_sha256: digest,
        };
        let is_ambiguous = wanted.is_tool && self.client.is_ambiguous(&wanted.name);
        if wanted.is_tool && !is_ambiguous {
            let entry = self.guard.name.entry(&wanted.name);
            match pins::differs(&lease, &entry, &request.message, (&self.client, &self.server)) {
                Ok(false) => {}
                Ok(true) => {
                    return match pins::deny(&self.guard, &lease, &entry) {
                        Ok(words) => self.answer(&request, &request.denial(words)),
                        Err(error) => self.undecided(&request, &error),
                    };
                }
                Err(fault) => return self.answer(&request, &request.failure(&fault)),
            }
        }
        let retried = self.client.calls().take_retry(&request.message, &asked);
        if retried.is_some() && self.guard.denial_reason(lease.id) == Ok(None) {
            return self.forward(request, retried);
        }
        let (check, waits) = match is_ambiguous {
            true => (Guard::check_ambiguous(&lease), false),
            false => self.guard.check(&lease, wanted, digest),
        };
        if !waits {
            return self.conclude(request, asked, self.guard.backend.permit(check, |_| false));
        }
        let (relay, mut waiters) = (self.clone(), self.waiters.lock());
        waiters.retain(|waiter| !waiter.is_finished());
        waiters.push(thread::spawn(move || {
            let checked = relay.wait_for_a_person(&request, check);
            relay.conclude(request, asked, checked);
        }));
    }

    fn wait_for_a_person(&self, request: &Request, check: Check) -> ambitgate::Result<Checked> {
        let mut told = None;
        self.guard.backend.permit(check, |pending| {
            let is_wanted = request.is_wanted();
            let left = pending.expires_at.saturating_since(ambitgate::now()).as_secs();
            if told.is_none() {
                self.client.log(pending);
            }
            if is_wanted && told.is_none_or(|told| left + REMINDER <= told) {
                told = Some(left);
                request
                    .countdown(left, pending.to_string())
                    .inspect(|progress| self.client.send(progress));
            }
            is_wanted
        })
    }

    fn conclude(&self, request: Request, asked: Asked, checked: ambitgate::Result<Checked>) {
        match checked {
            Ok(Ok(permit)) => self.forward(request, Some(Allowed { asked, permit: permit.into() })),
            Ok(Err(decision)) => {
                let LeaseDecision { reason, evidence, .. } = *decision;
                let entry = quote(&self.guard.name.entry(&asked.name));
                let words = format!("denied {entry}: {reason} (evidence {})", evidence.id);
                self.answer(&request, &request.denial(words));
            }
            Err(error) => self.undecided(&request, &error),
        }
    }

    fn forward(&self, request: Request, allowed: Option<Allowed>) {
        // Sent under the lock, so that a cancellation either stops the call or follows it.
        let mut calls = self.client.calls();
        if !request.is_wanted() {
            return;
        }
        let Request { id, message, .. } = request;
        let sent = match &allowed {
            Some(Allowed { permit, .. }) => self.server.call(message, permit),
            None => self.server.send(message),
        };
        calls.mark_sent(&id, allowed);
        if sent.is_err() {
            calls.close(&id);
            drop(calls);
            self.client
                .send(&Fault::new(Code::Internal, "the server has stopped reading").to(Some(id)));
        }
    }

    fn cancel(&self, id: Id, fault: &Fault) {
        let was_open = self.client.calls().abandon(&id);
        if was_open {
            let params = json!({"requestId": id, "reason": fault.message});
            let _ = self.server.send(Message::notification(CANCELLED, params));
            self.client.send(&fault.to(Some(id)));
        }
    }

    /// Answers in the server's place.
    fn answer(&self, request: &Request, answer: &Message) {
        let mut calls = self.client.calls();
        if request.is_wanted() {
            calls.close(&request.id);
            drop(calls);
            self.client.send(answer);
        }
    }

    fn undecided(&self, request: &Request, error: &ambitgate::Error) {
        let why = format!("nothing was sent, as no decision could be recorded: {error}");
        self.client.log(Printable(&why));
        self.answer(request, &request.failure(&Fault::new(Code::Internal, why)));
    }

    fn refuse(&self, Unreadable { fault, id, has_method, has_outcome }: Unreadable) {
        match id {
            // It was meant for the server, which is waiting.
            Some(id) if has_outcome && !has_method => {
                self.client.calls().note_settled(&id);
                let _ = self.server.send(fault.to(Some(id)));
                self.object(None, &fault);
            }
            id => self.object(id, &fault),
        }
    }

    /// Refuses a message without disturbing a call in flight that has the same id.
    fn object(&self, id: Option<Id>, fault: &Fault) {
        let id = id.filter(|id| !self.client.calls().is_open(id));
        self.client.send(&fault.to(id));
    }
}
