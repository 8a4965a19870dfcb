//! Keeping the store small: by one prune, or by archiving and pruning again and again.

use ambitgate_journal::{Archive, Archived, PruneReport};
use serde::Serialize;

use crate::store::unusable;
use crate::{Engine, Period, Result, Time, retention};

/// A [`Retention`] prunes once the oldest record is overdue by this part of the time that records
/// are kept. Each prune copies the tables, which is too much to do after every run of the archive.
const SLACK: u32 = 16;

/// The result of [`prune`].
#[derive(Debug, Clone, Serialize)]
pub struct Pruning {
    /// What left the store.
    #[serde(flatten)]
    pub report: PruneReport,
    /// How many leases that had ended were dropped from the tables.
    pub forgotten_leases: u64,
}

/// Removes the records made before `before` that the archive at `location` is shown to hold.
/// Live leases, tokens, budgets and what the gate remembers of releases all stay.
pub fn prune(engine: &Engine, before: Time, location: &str) -> Result<Pruning> {
    let archive = Archive::new(location).map_err(unusable)?;
    let report = engine.journal().prune(before, &archive, &retention::records_in_use);
    let report = report.map_err(unusable)?;
    let forgotten = report.elsewhere.as_ref().map(|pruned| retention::forget(engine, pruned));
    Ok(Pruning { report, forgotten_leases: forgotten.transpose()?.unwrap_or(0) })
}

/// An archive to keep up to date, and how long records stay in the store as well.
#[derive(Clone)]
pub struct Retention {
    engine: Engine,
    location: String,
    /// How old a record gets, and an engine on the same journal that may prune it.
    pruning: Option<(Period, Engine)>,
    /// Whether a prune may have been cut short, in this process or in one before it.
    may_be_unfinished: bool,
}

impl Retention {
    /// It only archives. Fails at once if the archive's address is no good.
    pub fn new(engine: Engine, location: &str) -> Result<Self> {
        Archive::new(location).map_err(unusable)?;
        Ok(Self { engine, location: location.into(), pruning: None, may_be_unfinished: true })
    }

    /// It also prunes records of that age, through `pruner`. Fails at once if that could not.
    pub fn prune_after(self, age: Period, pruner: Engine) -> Result<Self> {
        pruner.journal().require_prunable()?;
        Ok(Self { pruning: Some((age, pruner)), ..self })
    }

    /// Archives what is new, and prunes if that is due.
    pub fn run(&mut self) -> Result<(Archived, Option<Pruning>)> {
        let archived = super::archive(&self.engine, &self.location, &[])?;
        let Some((age, pruner)) = self.pruning.as_ref().filter(|_| archived.records > 0) else {
            return Ok((archived, None));
        };
        let now = crate::now();
        let before = age.before(now);
        let slack = now.saturating_since(before) / SLACK;
        let overdue = Time::from_micros(before.micros().saturating_sub(slack.as_micros() as i64));
        let is_due = self
            .engine
            .journal()
            .read(|all| Result::<_>::Ok(all.start()? < all.index_at(overdue)?))?;
        if !is_due && !self.may_be_unfinished {
            return Ok((archived, None));
        }
        self.may_be_unfinished = true;
        let pruning = prune(pruner, if is_due { before } else { overdue }, &self.location)?;
        self.may_be_unfinished = false;
        Ok((archived, Some(pruning)))
    }
}
