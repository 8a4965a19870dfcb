//! What expires when in the current release, and whose it is.

use std::cmp::Reverse;
use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::owners::Listed;
use super::selection::Selection;
use super::status::{ListCorpora, ReleaseStatus};
use super::{DEFAULT_CORPUS, Owners, watch};
use crate::engine::{Caller, Operation, Role};
use crate::{Engine, Error, Result, Time};

/// Count the sources of the current release by owner, and by when they expire.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ShowFreshness {
    /// By default the engine's own, or if it was given none and has no `default`, the first.
    pub corpus: Option<String>,
    /// The end of each period to count by, in any order. At most 100.
    pub until: Vec<Time>,
    /// As for `release/expiring`.
    pub owner: Option<String>,
    /// As for `release/expiring`.
    pub search: Option<String>,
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
    /// Every source that `owner` and `search` leave.
    pub all: Expiries,
    /// The 1,000 most urgent: by how many sources are expired or overdue, then by the first expiry.
    pub owners: Vec<OwnerExpiries>,
    /// Including those that are left out of `owners`.
    pub owner_count: usize,
}

/// When one owner's sources expire.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OwnerExpiries {
    /// Absent for the sources whose owner is not known.
    pub owner: Option<String>,
    /// All that they own, alone or with others.
    #[serde(flatten)]
    pub expiries: Expiries,
    /// What they own alone. Over all owners, these count no source twice.
    pub alone: Expiries,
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
    /// Those that the build left out for want of a review.
    pub overdue: usize,
    /// Those that it left out for any other reason.
    pub left_out: usize,
}

impl ShowFreshness {
    const MAX_PERIODS: usize = 100;
    const MAX_OWNERS: usize = 1000;

    /// An engine that was given a release reports on that one, however broken it is.
    fn corpus(&self, engine: &Engine) -> Result<Option<String>> {
        let own = engine.release_settings();
        if self.corpus.is_some()
            || own.corpus.is_some()
            || own.manifest.is_some()
            || own.signature.is_some()
        {
            return Ok(self.corpus.clone());
        }
        let all = engine.call(ListCorpora {})?;
        let chosen = all.iter().find(|name| *name == DEFAULT_CORPUS).or(all.first());
        chosen.cloned().map(Some).ok_or_else(|| {
            Error::insufficient("no_release", "no release is active")
                .help("run `release activate`, or start with a manifest and its key")
        })
    }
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
        let held = watch::reported_release(engine, self.corpus(engine)?.as_deref())?;
        let (known, now) = (held.owners(engine)?, crate::now());
        let selection =
            Selection::new(self.owner.as_deref(), self.search.as_deref()).within(known)?;
        let released =
            held.release.manifest().sources().enumerate().map(|(position, it)| {
                (Listed::at(known, position, it.source_id), Some(it.expires_at))
            });
        let left_out = known.into_iter().flat_map(Owners::left_out).map(|it| (it, None));

        let none = || Expiries::over(self.until.len());
        let (mut all, mut by_owner) = (none(), HashMap::new());
        for (source, expiry) in released.chain(left_out).filter(|(it, _)| selection.has(*it)) {
            let count = |expiries: &mut Expiries| match expiry {
                Some(expiry) => expiries.count(expiry, now, &self.until),
                None if source.is_overdue() => expiries.overdue += 1,
                None => expiries.left_out += 1,
            };
            count(&mut all);
            let names = source.owners();
            let shown = names.iter().filter(|name| selection.shows(name, source));
            for name in shown.map(Some).chain(names.is_empty().then_some(None)) {
                let (owned, alone) = by_owner.entry(name).or_insert_with(|| (none(), none()));
                count(owned);
                if names.len() < 2 {
                    count(alone);
                }
            }
        }
        let mut owners = Vec::from_iter(by_owner);
        owners.sort_unstable_by_key(|(owner, (it, _))| {
            (Reverse(it.expired + it.overdue), it.first_expiry, *owner)
        });
        let owner_count = owners.len();
        let owners = owners.into_iter().take(Self::MAX_OWNERS);
        Ok(Freshness {
            status: held.status(now),
            built_at: held.built_at(engine)?,
            knows_owners: known.is_some(),
            all,
            owners: owners
                .map(|(owner, (expiries, alone))| OwnerExpiries {
                    owner: owner.cloned(),
                    expiries,
                    alone,
                })
                .collect(),
            owner_count,
        })
    }
}

impl Expiries {
    fn over(periods: usize) -> Self {
        Self {
            expired: 0,
            due: vec![0; periods],
            later: 0,
            first_expiry: Time::MAX,
            overdue: 0,
            left_out: 0,
        }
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
