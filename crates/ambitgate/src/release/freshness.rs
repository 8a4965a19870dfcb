//! What expires when in the current release, and whose it is.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ReleaseStatus;
use crate::engine::{Caller, Operation, Role};
use crate::release::watch;
use crate::{Digest, Engine, Error, Result, Time};

/// Count the sources of the current release by owner, and by when they expire.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ShowFreshness {
    /// By default the engine's own.
    pub corpus: Option<String>,
    /// The end of each period to count by, in any order. At most 100.
    pub until: Vec<Time>,
}

/// When a corpus's sources expire, in all and by owner.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Freshness {
    /// The release that this is about.
    #[serde(flatten)]
    pub status: ReleaseStatus,
    /// Absent if the release came without its freshness report.
    pub built_at: Option<Time>,
    /// False if the release came without the `sources.json` that its manifest covers.
    pub knows_owners: bool,
    /// Every source.
    pub all: Expiries,
    /// The 200 whose first source expires earliest, in that order.
    pub owners: Vec<OwnerExpiries>,
    /// Including those that are left out of `owners`.
    pub owner_count: usize,
}

/// When one owner's sources expire.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OwnerExpiries {
    /// Absent for the sources whose owner is not known.
    pub owner: Option<String>,
    /// Their counts.
    #[serde(flatten)]
    pub expiries: Expiries,
}

/// Each source is counted once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Expiries {
    /// Those that are stale already.
    pub expired: usize,
    /// For each period, earliest first.
    pub due: Vec<usize>,
    /// Those that expire after the last period.
    pub later: usize,
    /// The earliest expiry, which may have passed.
    pub first_expiry: Time,
}

impl ShowFreshness {
    const MAX_PERIODS: usize = 100;
    const MAX_OWNERS: usize = 200;
}

impl Operation for ShowFreshness {
    const NAME: &'static str = "release/freshness";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Freshness;

    fn run(mut self, engine: &Engine, _: &Caller) -> Result<Freshness> {
        if self.until.len() > Self::MAX_PERIODS {
            let reason = format!("give at most {} periods", Self::MAX_PERIODS);
            return Err(Error::invalid("request_invalid", reason));
        }
        self.until.sort_unstable();
        let held = watch::current_release(engine, self.corpus.as_deref())?;
        let (known, now) = (held.owners(engine)?, crate::now());
        let none = || Expiries::over(self.until.len());
        let (mut all, mut by_owner) = (none(), HashMap::new());
        for (position, source) in held.release.manifest().sources().enumerate() {
            let owner = known.and_then(|owners| owners.of(position));
            for expiries in [&mut all, by_owner.entry(owner).or_insert_with(none)] {
                expiries.count(source.expires_at, now, &self.until);
            }
        }
        let mut owners = Vec::from_iter(by_owner);
        owners.sort_unstable_by_key(|(owner, expiries)| (expiries.first_expiry, *owner));
        let owner_count = owners.len();
        let owners = owners.into_iter().take(Self::MAX_OWNERS);
        Ok(Freshness {
            status: held.status(now),
            built_at: held.built_at(engine)?,
            knows_owners: known.is_some(),
            all,
            owners: owners
                .map(|(owner, expiries)| OwnerExpiries { owner: owner.map(Into::into), expiries })
                .collect(),
            owner_count,
        })
    }
}

impl Expiries {
    fn over(periods: usize) -> Self {
        Self { expired: 0, due: vec![0; periods], later: 0, first_expiry: Time::MAX }
    }

    fn count(&mut self, expiry: Time, now: Time, until: &[Time]) {
        self.first_expiry = self.first_expiry.min(expiry);
        match self.due.get_mut(until.partition_point(|end| *end < expiry)) {
            _ if expiry <= now => self.expired += 1,
            Some(due) => *due += 1,
            None => self.later += 1,
        }
    }
}

/// List the sources of the current release that have expired or soon will, the earliest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListExpiring {
    /// By default the engine's own.
    pub corpus: Option<String>,
    /// Those that the gate will deny at this time. By default, all.
    pub until: Option<Time>,
    /// Only this owner's sources.
    pub owner: Option<String>,
    /// By default there is none.
    pub limit: Option<usize>,
}

/// Sources, in the order in which they expire.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Expiring {
    /// What an index was built for.
    pub release_id: String,
    /// The digest of the manifest, which names the edition.
    pub manifest_sha256: Digest,
    /// False if the release came without the `sources.json` that its manifest covers.
    pub knows_owners: bool,
    /// One page of them.
    pub sources: Vec<ExpiringSource>,
    /// Including those past the limit.
    pub count: usize,
}

/// A source, and when it goes stale.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ExpiringSource {
    /// The source's id in the release.
    pub source_id: String,
    /// Absent if the release names none.
    pub owner: Option<String>,
    /// The first instant at which it is over.
    pub expires_at: Time,
}

impl Operation for ListExpiring {
    const NAME: &'static str = "release/expiring";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Expiring;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Expiring> {
        let held = watch::current_release(engine, self.corpus.as_deref())?;
        let (known, manifest) = (held.owners(engine)?, held.release.manifest());
        let (until, wanted) = (self.until.unwrap_or(Time::MAX), self.owner.as_deref());
        let mut found = Vec::new();
        for (position, source) in manifest.sources().enumerate() {
            let owner = known.and_then(|owners| owners.of(position));
            if source.expires_at <= until && (wanted.is_none() || owner == wanted) {
                found.push((source.expires_at, position, source.source_id, owner));
            }
        }
        let count = found.len();
        if let Some(limit) = self.limit.filter(|limit| *limit < count) {
            found.select_nth_unstable(limit);
            found.truncate(limit);
        }
        found.sort_unstable();
        let sources = found.into_iter().map(|(expires_at, _, source_id, owner)| ExpiringSource {
            source_id: source_id.into(),
            owner: owner.map(Into::into),
            expires_at,
        });
        Ok(Expiring {
            release_id: manifest.release_id().into(),
            manifest_sha256: held.release.reference().manifest_sha256,
            knows_owners: known.is_some(),
            sources: sources.collect(),
            count,
        })
    }
}
