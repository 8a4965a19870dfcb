//! Reads a corpus, and sorts its sources into those that are eligible and those that are not.

mod eligibility;
mod file;
mod git;
mod in_memory;
mod judge;
mod placeholder;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::iter;
use std::path::Path;

use ambitgate_core::Time;
use ambitgate_signing::PublicKey;
use rayon::prelude::*;

use self::file::Reader;
use self::git::Git;
pub(crate) use self::git::Repository;
pub use self::in_memory::{Document, InMemory};
use self::judge::Judge;
pub(crate) use self::walk::{Listed, list};
use crate::input::read_public_key;
use crate::register::Register;
use crate::stated::settings::Settings;
use crate::stated::{CodeOwners, Page};
use crate::{Error, Excluded, Options, Reason, ReleaseId, Source};

/// Every source of a corpus, judged at one instant.
#[derive(Debug)]
pub struct Survey {
    pub(crate) release_id: ReleaseId,
    pub(crate) ingestion_key: Option<PublicKey>,
    pub(crate) at: Time,
    pub(crate) sources: Vec<Source>,
    pub(crate) excluded: Vec<Excluded>,
    notes: Vec<String>,
}

impl Survey {
    /// Reads the corpus at `root`. After each file, `progress` is given the number of all files.
    pub fn take(
        root: &Path,
        options: &Options,
        now: Time,
        progress: impl Fn(usize) + Sync,
    ) -> Result<Self, Error> {
        let root = &root.canonicalize().map_err(Error::io("read", root))?;
        let repository = Repository::around(root);
        let settings = Settings::read(root, options.date_order)?;
        let register = Register::find(root, options, &settings)?;
        let key_file = settings.ingestion_key.as_ref().map(|path| root.join(path));
        let key_file = options.ingestion_key.clone().or(key_file);
        let ingestion_key = key_file.as_deref().map(read_public_key).transpose()?;
        let skipped = options.out.iter().chain(&register.files).chain(&key_file);
        let skipped: Vec<_> = skipped.filter_map(|path| path.canonicalize().ok()).collect();
        let listed = walk::list(root, repository.as_ref(), &skipped)?;
        let mut rules = settings.rules.iter().chain(iter::once(&settings.defaults));
        let commits = match rules.any(|rule| rule.commit_is_review == Some(true)) {
            true => Git::open(root)?.last_commits()?,
            false => HashMap::new(),
        };
        let codeowners =
            CodeOwners::find(root, repository.as_ref().map(|it| (&*it.top, &*it.prefix)))?;
        let mut judge = Judge::new(now, options, settings, register, codeowners, commits);
        let mut verdicts = judge.rows_without_files(&listed);

        let total = listed.len();
        verdicts.par_extend(listed.into_par_iter().map_init(Reader::new, |reader, listed| {
            let (content, page) = match listed.path {
                Ok(path) => reader.read(&listed.source_id, &path, &judge.settings),
                Err(objection) => (Err(objection), Page::default()),
            };
            progress(total);
            judge.source(listed.source_id, content, &page)
        }));
        let code_paths = judge::code_paths(&verdicts);
        let changes = match code_paths.is_empty() {
            true => HashMap::new(),
            false => Git::open(root)?.last_changes(code_paths)?,
        };
        Ok(Self { ingestion_key, ..judge.conclude(verdicts, &changes) })
    }

    /// The eligible sources, in order of id.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The sources that are left out, in order of id.
    pub fn excluded(&self) -> &[Excluded] {
        &self.excluded
    }

    /// What was passed over in the register or the settings and may be a mistake. Safe to print.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// How many sources each reason keeps out. A source counts under each of its reasons.
    pub fn reasons(&self) -> BTreeMap<Reason, usize> {
        let mut counts = BTreeMap::new();
        for excluded in &self.excluded {
            for reason in BTreeSet::from_iter(excluded.objections().map(|it| it.reason)) {
                *counts.entry(reason).or_default() += 1;
            }
        }
        counts
    }
}
