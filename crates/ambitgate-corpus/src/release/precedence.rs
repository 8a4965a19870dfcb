//! Settles what sources claim about the same key.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ambitgate_core::text::quote;
use serde::Serialize;

use crate::{Error, Source};

/// The precedence policy of a release: each key's value, and who said otherwise.
#[derive(Serialize)]
#[serde(tag = "schema_version", rename = "ambitgate.precedence-policy.v1")]
pub(super) struct Policy<'a> {
    claims: BTreeMap<&'a str, Settled<'a>>,
}

#[derive(Serialize)]
struct Settled<'a> {
    #[serde(flatten)]
    winner: Claim<'a>,
    overruled: Vec<Claim<'a>>,
}

#[derive(Serialize)]
struct Claim<'a> {
    value: &'a str,
    source_id: &'a str,
    precedence: i64,
}

impl<'a> Policy<'a> {
    /// The highest precedence wins. Different values at that height are an error.
    pub fn decide(sources: &'a [Source]) -> Result<Self, Error> {
        let mut by_key = BTreeMap::<&str, Vec<Claim<'_>>>::new();
        for Source { source_id, precedence, claims, .. } in sources {
            for (key, value) in claims {
                let claim = Claim { value, source_id, precedence: *precedence };
                by_key.entry(key).or_default().push(claim);
            }
        }
        let (mut claims, mut ties) = (BTreeMap::new(), Vec::new());
        for (key, mut overruled) in by_key {
            overruled.sort_by_key(|claim| Reverse(claim.precedence));
            let winner = overruled.remove(0);
            overruled.retain(|claim| claim.value != winner.value);
            if let Some(rival) = overruled.first().filter(|c| c.precedence == winner.precedence) {
                ties.push(format!("{} is {} and {}", quote(key), winner.shown(), rival.shown()));
            }
            claims.insert(key, Settled { winner, overruled });
        }
        if ties.is_empty() { Ok(Self { claims }) } else { Err(Error::Tie(ties)) }
    }

    pub fn overruled(&self) -> impl Iterator<Item = String> {
        self.claims.iter().flat_map(|(key, Settled { winner, overruled })| {
            let (key, winner) = (quote(key), winner.shown());
            overruled
                .iter()
                .map(move |loser| format!("{key}: {winner} overrules {}", loser.shown()))
        })
    }
}

impl Claim<'_> {
    fn shown(&self) -> String {
        format!("{} in {}", quote(self.value), quote(self.source_id))
    }
}
