//! One-time links, and the sessions that they are exchanged for. Both are kept by digest.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use ambitgate::api::Caller;
use ambitgate::{Digest, Error, ErrorKind, Result};
use parking_lot::Mutex;

pub(super) const LINK_LIFETIME: Duration = Duration::from_secs(120);

pub(super) struct Sessions {
    caller: Caller,
    /// With the time at which each lapses.
    links: Mutex<HashMap<Digest, Instant>>,
    open: Mutex<HashSet<Digest>>,
}

impl Sessions {
    pub fn new(caller: Caller) -> Self {
        Self { caller, links: Mutex::default(), open: Mutex::default() }
    }

    pub fn link(&self, now: Instant) -> Result<String> {
        let (link, mut links) = (secret()?, self.links.lock());
        links.retain(|_, lapses| now < *lapses);
        links.insert(Digest::of(&link), now + LINK_LIFETIME);
        Ok(link)
    }

    /// Uses up `link`, and returns the secret of a new session.
    pub fn open(&self, link: &str, now: Instant) -> Result<String> {
        let lapses = self.links.lock().remove(&Digest::of(link));
        lapses.filter(|lapses| now < *lapses).ok_or_else(link_invalid)?;
        let session = secret()?;
        self.open.lock().insert(Digest::of(&session));
        Ok(session)
    }

    pub fn caller(&self, session: &str) -> Result<Caller> {
        if self.open.lock().contains(&Digest::of(session)) {
            return Ok(self.caller.clone());
        }
        Err(signed_out("session_invalid", "the session has ended"))
    }

    pub fn close(&self, session: &str) {
        self.open.lock().remove(&Digest::of(session));
    }
}

pub(super) fn link_invalid() -> Error {
    signed_out("link_invalid", "the link has been used, or is too old")
}

fn signed_out(code: &'static str, reason: &str) -> Error {
    Error::new(ErrorKind::Unauthenticated, code, reason)
        .help("for a new link, restart `ambitgate console`, or press Enter there if it offers that")
}

fn secret() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| Error::unavailable("no_randomness", error))?;
    Ok(const_hex::encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_opens_one_session_and_is_not_one_itself() {
        let (sessions, now) = (Sessions::new(Caller::Operator), Instant::now());
        let link = sessions.link(now).unwrap();
        assert!(sessions.caller(&link).is_err());

        let session = sessions.open(&link, now).unwrap();
        assert_eq!(sessions.caller(&session), Ok(Caller::Operator));
        assert_eq!(sessions.open(&link, now), Err(link_invalid()));
        assert_eq!(sessions.open(&session, now), Err(link_invalid()));

        sessions.close(&session);
        assert!(sessions.caller(&session).is_err());
    }

    #[test]
    fn a_link_lapses() {
        let (sessions, now) = (Sessions::new(Caller::Operator), Instant::now());
        let [early, late] = [(); 2].map(|()| sessions.link(now).unwrap());
        assert!(sessions.open(&early, now + LINK_LIFETIME - Duration::from_secs(1)).is_ok());
        assert_eq!(sessions.open(&late, now + LINK_LIFETIME), Err(link_invalid()));
    }
}
