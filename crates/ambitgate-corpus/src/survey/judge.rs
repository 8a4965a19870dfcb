//! Gathers what each place states about a source, and the verdicts into a survey. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};

use ambitgate_core::context::{INGESTION_KEY_PREFIX, limits};
use ambitgate_core::text::quote;
use ambitgate_core::{Digest, Time};
use rayon::iter::Either;
use rayon::prelude::*;

use super::eligibility::{Eligible, Statements};
use super::git::Commit;
use super::walk::Listed;
use super::{Options, Survey};
use crate::register::{Entry, Register};
use crate::stated::settings::Settings;
use crate::stated::{CodeOwners, Page, Stated, fold};
use crate::{Excluded, Exclusion, Reason, ReleaseId, When};

pub(super) type Verdict = Result<Eligible, Excluded>;

/// All that is known about sources before any of them is read.
pub(super) struct Judge {
    release_id: ReleaseId,
    now: Time,
    pub settings: Settings,
    register: Register,
    codeowners: CodeOwners,
    commits: HashMap<String, Commit>,
    defaults: Stated,
    /// Which of the rules' patterns have matched a source.
    matched: Vec<AtomicBool>,
}

impl Judge {
    pub fn new(
        now: Time,
        options: &Options,
        settings: Settings,
        register: Register,
        codeowners: CodeOwners,
        commits: HashMap<String, Commit>,
    ) -> Self {
        let owner = options.owner.as_deref().map(str::trim).filter(|owner| !owner.is_empty());
        let defaults = Stated {
            owner: owner.map(|owner| Ok(owner.into())),
            reviewed: options.reviewed.map(Ok),
            interval: options.max_age.map(Ok),
            ..Stated::default()
        };
        let matched = settings.paths.iter().map(|_| AtomicBool::new(false)).collect();
        let release_id = options.release_id.as_ref().or(settings.release_id.as_ref());
        let release_id = release_id.cloned().unwrap_or_default();
        Self { release_id, now, settings, register, codeowners, commits, defaults, matched }
    }

    pub fn source(
        &self,
        source_id: String,
        content: Result<Digest, Exclusion>,
        page: &Page,
    ) -> Verdict {
        let content = match source_id.starts_with(INGESTION_KEY_PREFIX) {
            true => Err(Reason::BadName.because("such an id names an ingestion key")),
            false => content,
        };
        let matching = self.settings.matching(&source_id);
        matching.iter().for_each(|&at| self.matched[at].store(true, Ordering::Relaxed));
        let rules = || self.settings.rules_of(&matching);
        let commit_is_review =
            rules().chain([&self.settings.defaults]).find_map(|rule| rule.commit_is_review);
        let commit = self.commits.get(&source_id).filter(|_| commit_is_review == Some(true));
        let commit = commit.map(|commit| Stated {
            reviewed: Some(Ok(When::Day(commit.day))),
            ..Stated::default()
        });
        let statements = Statements {
            register: self.register.entries.get(&source_id).map(|entry| &entry.stated),
            page: [page.front_matter.as_ref(), page.comment.as_ref()],
            rules: &rules().map(|rule| &rule.stated).collect::<Vec<_>>(),
            implied: [self.codeowners.of(&source_id), commit.as_ref()],
            defaults: [&self.defaults, &self.settings.defaults.stated],
        };
        statements.judge(source_id, content, self.now)
    }

    /// Pairs the register's rows with the files, so it comes before any [`Self::source`]. Judges
    /// the rest, which stand for wiki pages, tickets and the like, or for files that are not there.
    pub fn rows_without_files(&mut self, listed: &[Listed]) -> Vec<Verdict> {
        match_letter_case(&mut self.register.entries, listed);
        let (mut verdicts, mut notes) = (Vec::new(), Vec::new());
        for (id, Entry { row, stated, has_id }) in &self.register.entries {
            if is_listed(listed, id) {
                continue;
            }
            // A heading between rows, or a spreadsheet's sum below them.
            if *stated == Stated::default() || matches!(&*fold(id), "total" | "totals" | "sum") {
                notes.push(format!("register row {row}, {}, is not a source", quote(id)));
                continue;
            }
            let missing =
                |problem| Reason::Missing.because(format!("register row {row}: {problem}"));
            let digest = match (has_id, &stated.digest) {
                _ if id.len() > limits::VALUE_BYTES => Err(missing("the id is over 4096 bytes")),
                (true, Some(digest)) => digest.clone().map_err(|objection| *objection),
                (true, None) => Err(missing("it is not a file, and has no Digest")),
                (false, _) => Err(missing("there is no such file, or it is hidden or ignored")),
            };
            verdicts.push(self.source(id.clone(), digest, &Page::default()));
        }
        self.register.notes.extend(notes);
        verdicts
    }

    /// `changes` has the last change to each of the [`code_paths`] that git knows.
    pub fn conclude(mut self, verdicts: Vec<Verdict>, changes: &HashMap<String, Commit>) -> Survey {
        let checked = verdicts.into_par_iter().map(|verdict| verdict?.in_step(changes));
        let (sources, excluded) =
            checked.partition_map(|verdict| verdict.map_or_else(Either::Right, Either::Left));
        let notes = std::mem::take(&mut self.register.notes);
        let release_id = self.release_id.clone();
        let mut survey =
            Survey { release_id, ingestion_key: None, at: self.now, sources, excluded, notes };
        survey.excluded.extend(self.unmatched_rules(&mut survey.notes));
        survey.sources.sort_by(|a, b| a.source_id.cmp(&b.source_id));
        survey.excluded.sort_by(|a, b| a.source_id.cmp(&b.source_id));
        survey
    }

    /// A rule that matches nothing is probably a slip. If it is critical, its source has gone.
    fn unmatched_rules(&self, notes: &mut Vec<String>) -> Vec<Excluded> {
        let mut gone = Vec::new();
        for ((path, rule), matched) in self.settings.paths.iter().zip(&self.matched) {
            let stated = &self.settings.rules[*rule].stated;
            match (matched.load(Ordering::Relaxed), &stated.critical) {
                (true, _) => {}
                (false, Some(Ok(true))) => gone.push(Excluded {
                    source_id: path.clone(),
                    objection: Reason::Missing.because("no source matches this rule"),
                    also: Vec::new(),
                    owner: stated.owner.clone().and_then(Result::ok),
                    critical: true,
                }),
                (false, _) => notes.push(format!("no source matches the rule for {}", quote(path))),
            }
        }
        gone
    }
}

/// The code that eligible sources are tied to.
pub(super) fn code_paths(verdicts: &[Verdict]) -> BTreeSet<&str> {
    let tied = verdicts.iter().flatten().flat_map(|eligible| &eligible.code_paths);
    tied.map(String::as_str).collect()
}

/// Registers are typed on systems where letter case does not matter. A row for `HR/Old.md` that
/// missed `hr/old.md` would leave an archived page in the release.
fn match_letter_case(entries: &mut BTreeMap<String, Entry>, listed: &[Listed]) {
    let strays = entries.iter().filter(|(id, entry)| !entry.has_id && !is_listed(listed, id));
    let strays: Vec<_> = strays.map(|(id, _)| id.clone()).collect();
    if strays.is_empty() {
        return;
    }
    let mut files = HashMap::<String, Option<&str>>::new();
    for Listed { source_id, .. } in listed {
        files
            .entry(source_id.to_lowercase())
            .and_modify(|one| *one = None)
            .or_insert(Some(source_id));
    }
    for stray in strays {
        let Some(&Some(id)) = files.get(&stray.to_lowercase()) else { continue };
        let Some(entry) = entries.remove(&stray) else { continue };
        entries.entry(id.into()).and_modify(|other| other.repeat(&entry, id)).or_insert(entry);
    }
}

fn is_listed(listed: &[Listed], source_id: &str) -> bool {
    listed.binary_search_by(|file| file.source_id.as_str().cmp(source_id)).is_ok()
}
