//! Matching a recorded call again, from an input that an auditor kept.

use ambitgate_journal::Entry;

use super::http::RequestRecord;
use super::record::CheckRecord;
use crate::approval::Arguments;
use crate::lease::{self, Action};
use crate::{Digest, Engine, Error, Result};

/// What is wrong with `entry`, if `input` is what it decided.
pub(crate) fn objection(
    engine: &Engine,
    entry: &Entry,
    input: &Arguments,
) -> Result<Option<String>> {
    let value = input.to_value();
    let (lease_id, action, recorded, is_its_input) = match (entry.event()?, entry.event()?) {
        (Some(CheckRecord { lease_id, action, rules, arguments_sha256, .. }), _) => {
            (lease_id, action, rules, arguments_sha256 == Some(input.sha256()))
        }
        (_, Some(RequestRecord { request, .. })) => {
            let is_its_input = value["method"] == request.method
                && value["path"].as_str().map(Digest::of) == Some(request.path_sha256);
            (request.lease_id, Action::Host(request.target), request.rules, is_its_input)
        }
        (None, None) => {
            let reason = format!("record {} is neither a check nor a request", entry.id);
            return Err(Error::invalid("usage", reason));
        }
    };
    if !is_its_input {
        return Ok(Some("the kept input does not have the recorded digest".into()));
    }
    let grant = lease::grant(engine, lease_id)?;
    let matched = grant.policy().match_call(&action, Some(&value));
    // A check that was given only the digest was judged as if its input could be anything.
    let was_unseen = || recorded.is_some() && recorded == grant.policy().match_call(&action, None);
    let differs = matched.filter(|it| Some(it) != recorded.as_ref() && !was_unseen());
    Ok(differs.map(|matched| format!("the kept input matches {matched}")))
}
