//! Reads a corpus, and sorts its sources into those that are eligible and those that are not.

mod eligibility;
mod file;
mod git;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use ambitgate_core::context::limits;
use ambitgate_core::text::quote;
use ambitgate_core::{Digest, Period, Time};
use rayon::iter::Either;
use rayon::prelude::*;

use self::eligibility::{Eligible, Statements};
use self::file::Reader;
pub(crate) use self::git::Repository;
use self::git::{Commit, Git};
use self::walk::Listed;
use crate::register::{Entry, Register};
use crate::settings::Settings;
use crate::stated::{CodeOwners, Page, Stated, fold};
use crate::{DateOrder, Error, Excluded, Objection, Reason, Source, When};

/// What the caller adds to the corpus's own settings, and overrides in them.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub register: Option<PathBuf>,
    /// The register's sheet, in a workbook that has several.
    pub sheet: Option<String>,
    pub date_order: Option<DateOrder>,
    /// For sources that state no owner.
    pub owner: Option<String>,
    /// For sources that state no expiry and no interval.
    pub max_age: Option<Period>,
    /// For sources that state no review date.
    pub reviewed: Option<When>,
    /// Where the release will go. If that is inside the corpus, nothing in it is a source.
    pub out: Option<PathBuf>,
}

/// Every source of a corpus, judged at one instant.
#[derive(Debug)]
pub struct Survey {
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
        let mut register = Register::find(root, options, &settings)?;
        let skipped = options.out.iter().chain(&register.files);
        let skipped: Vec<_> = skipped.filter_map(|path| path.canonicalize().ok()).collect();
        let listed = walk::list(root, repository.as_ref(), &skipped)?;
        match_letter_case(&mut register.entries, &listed);

        let mut policies = settings.rules.iter().chain([&settings.defaults]);
        let commits = match policies.any(|rule| rule.commit_is_review == Some(true)) {
            true => Git::open(root)?.last_commits()?,
            false => HashMap::new(),
        };
        let owner = options.owner.as_deref().map(str::trim).filter(|owner| !owner.is_empty());
        let judge = Judge {
            now,
            settings: &settings,
            register: &register,
            codeowners: CodeOwners::find(root, repository.as_ref())?,
            commits,
            defaults: Stated {
                owner: owner.map(|owner| Ok(owner.into())),
                reviewed: options.reviewed.map(Ok),
                interval: options.max_age.map(Ok),
                ..Stated::default()
            },
            matched: settings.paths.iter().map(|_| AtomicBool::new(false)).collect(),
        };

        let mut notes = register.notes.clone();
        let unlisted = judge.rows_without_files(&listed, &mut notes);
        let total = listed.len();
        let files = listed.into_par_iter().map_init(Reader::new, |reader, listed| {
            let (content, page) = match listed.path {
                Ok(path) => reader.read(&listed.source_id, &path, &settings),
                Err(objection) => (Err(objection), Page::default()),
            };
            progress(total);
            judge.source(listed.source_id, content, &page)
        });
        let mut verdicts: Vec<_> = files.collect();
        verdicts.extend(unlisted);
        let (sources, mut excluded) = check_code(root, verdicts)?;
        excluded.extend(judge.unmatched_rules(&mut notes));

        let mut survey = Self { at: now, sources, excluded, notes };
        survey.sources.sort_by(|a, b| a.source_id.cmp(&b.source_id));
        survey.excluded.sort_by(|a, b| a.source_id.cmp(&b.source_id));
        Ok(survey)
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

    /// How many sources each reason keeps out.
    pub fn reasons(&self) -> BTreeMap<Reason, usize> {
        let mut counts = BTreeMap::new();
        for excluded in &self.excluded {
            *counts.entry(excluded.objection.reason).or_default() += 1;
        }
        counts
    }
}

type Verdict = Result<Eligible, Excluded>;

/// All that is known about sources before any of them is read.
struct Judge<'a> {
    now: Time,
    settings: &'a Settings,
    register: &'a Register,
    codeowners: CodeOwners,
    commits: HashMap<String, Commit>,
    defaults: Stated,
    /// Which of the rules' patterns have matched a source.
    matched: Vec<AtomicBool>,
}

impl Judge<'_> {
    fn source(
        &self,
        source_id: String,
        content: Result<Digest, Objection>,
        page: &Page,
    ) -> Verdict {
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

    /// Rows that stand for wiki pages, tickets and the like, or for files that are not there.
    fn rows_without_files(&self, listed: &[Listed], notes: &mut Vec<String>) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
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
        verdicts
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
                    owner: stated.owner.clone().and_then(Result::ok),
                    critical: true,
                }),
                (false, _) => notes.push(format!("no source matches the rule for {}", quote(path))),
            }
        }
        gone
    }
}

/// Asks git about the code that sources are tied to, if any are.
fn check_code(root: &Path, verdicts: Vec<Verdict>) -> Result<(Vec<Source>, Vec<Excluded>), Error> {
    let tied = verdicts.iter().flatten().flat_map(|eligible| &eligible.code_paths);
    let paths: BTreeSet<&str> = tied.map(String::as_str).collect();
    let changes = match paths.is_empty() {
        true => HashMap::new(),
        false => Git::open(root)?.last_changes(paths)?,
    };
    let checked = verdicts.into_par_iter().map(|verdict| verdict?.in_step(&changes));
    Ok(checked.partition_map(|verdict| verdict.map_or_else(Either::Right, Either::Left)))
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
