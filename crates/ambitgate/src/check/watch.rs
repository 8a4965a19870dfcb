//! The watcher of a lease, for whatever goes on after its decision: a run, a tunnel, an MCP call.
//!
//! It fails closed. A lease that cannot be shown to be live counts as ended.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use ambitgate_journal::postgres::HOLD;

use crate::engine::Backend;
use crate::lease::{Complete, GetStatus, LeaseId, Status};
use crate::{Error, Result, Time, token};

/// How often to poll, so that a revocation takes effect within a second.
pub const INTERVAL: Duration = Duration::from_millis(200);
/// How many intervals the journal may take to answer: just more than it waits for its database.
/// Counting them, rather than reading a clock, leaves out the time for which this process was
/// stopped.
const MAX_SILENT_INTERVALS: u128 = HOLD.as_millis() / INTERVAL.as_millis() + 2;

/// A lease to watch.
#[derive(Clone)]
pub struct Watch {
    /// Whom to ask.
    pub backend: Backend,
    /// The lease.
    pub lease_id: LeaseId,
    /// When it ends even if nobody answers.
    pub expires_at: Time,
    /// The token through which the lease is held, which must stay valid too.
    pub token: Option<String>,
}

impl Watch {
    /// The lease's status now. Stop on anything but `Ok(Status::Live)`.
    pub fn poll(&self) -> Result<Status> {
        let mut found = Err(silent());
        Self::poll_all(std::slice::from_ref(self), |_, status| found = status);
        found
    }

    /// Gives `tell` each lease's position and status, as soon as it is known.
    pub fn poll_all(all: &[Self], mut tell: impl FnMut(usize, Result<Status>)) {
        let (answer, answers) = mpsc::channel();
        // A journal that hangs holds up only that thread. If none starts, nothing is answered.
        let asked = all.to_vec();
        let _ = thread::Builder::new().spawn(move || {
            asked.iter().try_for_each(|watch| answer.send(watch.backend.persist(|| watch.ask())))
        });
        let (mut answered, mut silence) = (0, 0);
        let mut unanswered: Vec<_> = (0..all.len()).rev().collect();
        while !unanswered.is_empty() && silence < MAX_SILENT_INTERVALS {
            match answers.recv_timeout(INTERVAL) {
                Ok(status) => {
                    if unanswered.pop_if(|next| *next == answered).is_some() {
                        tell(answered, status);
                    }
                    (answered, silence) = (answered + 1, 0);
                }
                Err(RecvTimeoutError::Timeout) => {
                    silence += 1;
                    let now = crate::now();
                    let expired = unanswered.extract_if(.., |at| now >= all[*at].expires_at);
                    expired.for_each(|at| tell(at, Ok(Status::Expired)));
                }
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        unanswered.into_iter().for_each(|at| tell(at, Err(silent())));
    }

    /// Completes the lease. While the journal's database is away, that is tried again until the
    /// lease expires or `keep_trying` returns false. `tell` is told once of the wait.
    pub fn complete(
        &self,
        tell: impl FnOnce(String),
        mut keep_trying: impl FnMut() -> bool,
    ) -> Result<()> {
        let Self { backend, lease_id, expires_at, .. } = self;
        let mut tell = Some(tell);
        loop {
            let started = Instant::now();
            match backend.persist(|| backend.call(Complete { lease_id: *lease_id })) {
                Err(error) if backend.is_outage(&error, started) => {
                    if crate::now() >= *expires_at || !keep_trying() {
                        return Err(error.help(format!(
                            "the lease is live until it expires; end it with \
                             `ambitgate lease revoke {lease_id}`"
                        )));
                    }
                }
                completed => return completed.map(drop),
            }
            if let Some(tell) = tell.take() {
                tell(format!(
                    "waiting for the journal, to end lease {lease_id}; Ctrl-C leaves it to expire"
                ));
            }
            thread::sleep(INTERVAL);
        }
    }

    fn ask(&self) -> Result<Status> {
        if let (Some(token), Backend::Embedded(engine)) = (&self.token, &self.backend) {
            token::authenticate(engine, token)?;
        }
        Ok(self.backend.call(GetStatus { lease_id: self.lease_id })?.status)
    }
}

fn silent() -> Error {
    Error::unavailable("evidence_unavailable", "the journal does not say whether the lease is live")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::engine::Transport;

    struct Hung;

    impl Transport for Hung {
        fn send(&self, _: &str, _: Vec<u8>) -> Result<Vec<u8>> {
            loop {
                thread::park();
            }
        }
    }

    #[test]
    fn a_journal_that_hangs_ends_each_lease_and_an_expired_one_first() {
        let watch = |expires_at| Watch {
            backend: Backend::Remote(Arc::new(Hung)),
            lease_id: LeaseId::from_random([1; 16]),
            expires_at,
            token: None,
        };
        let later = crate::now().saturating_add(Duration::from_secs(3600));
        let mut told = Vec::new();
        Watch::poll_all(&[watch(later), watch(Time::MIN)], |at, status| told.push((at, status)));
        assert_eq!(told, [(1, Ok(Status::Expired)), (0, Err(silent()))]);
    }
}
