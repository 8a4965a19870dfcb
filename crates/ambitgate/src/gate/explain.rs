//! A gate decision for people: what each chunk carried against what the release says.

use std::collections::{BTreeMap, BTreeSet};

use ambitgate_core::context::{
    Candidate, Manifest, Reason, Reasons, Screen, SourceState, TextFault,
};
use ambitgate_core::text::{counted, quote};
use serde::Serialize;
use unicode_normalization::UnicodeNormalization as _;

use super::decision::{page, verdict};
use super::record::Screened;
use super::{DeniedSource, GateRecord, Status};
use crate::engine::{Evidence, Finding, Members, variants};
use crate::release::{
    DEFAULT_CORPUS, ExclusionReason, Listed, LoadedRelease, Owners, manifests, owner_names, watch,
};
use crate::{Engine, Error, Result, Time};

/// How many sources an answer describes. `explain` has them all.
const MAX_DESCRIBED: usize = 20;

/// One candidate against the release.
#[derive(Serialize)]
struct Comparison<'a> {
    chunk_id: &'a str,
    source_state: Option<SourceState<'a>>,
    reasons: Reasons,
}

impl Evidence for GateRecord {
    fn statuses() -> Vec<String> {
        variants::<Status>()
    }

    fn summary(&self) -> String {
        let outcome = match &self.fault {
            Some(fault) => fault.to_string(),
            None => verdict(self.denied.len(), self.candidates.len()),
        };
        let left_out = match (self.screened.len(), self.screen) {
            (0, _) => String::new(),
            (count, Some(Screen::History)) => format!("; {count} withheld from history"),
            (count, _) => format!("; {count} screened out"),
        };
        let release = self.release.as_ref().map(|release| format!(", under release {release}"));
        let (request, release) = (quote(&self.request_id), release.unwrap_or_default());
        // A gate on files has a path for its corpus, and its edition says as much.
        let named = self.corpus.as_ref().filter(|it| {
            self.signature_file.is_none() && self.release.is_some() && *it != DEFAULT_CORPUS
        });
        let corpus = named.map(|name| format!(" of corpus {}", quote(name))).unwrap_or_default();
        format!("{} for request {request}: {outcome}{left_out}{release}{corpus}", self.status)
    }

    fn fault(&self) -> Option<&Error> {
        // Each refused text is a finding of its own.
        self.fault.as_ref().filter(|_| self.refused_texts.is_empty())
    }

    fn abridge(&self, body: &mut Members) -> Result<()> {
        body.remove("candidates");
        if !self.texts.is_empty() {
            body.remove("texts");
            body.set("text_count", &self.texts.len())?;
        }
        body.set("candidate_count", &self.candidates.len())
    }

    fn expand(&self, engine: &Engine, at: Time, body: &mut Members) -> Result<()> {
        let release = self.release.as_ref().filter(|_| self.is_judged());
        let manifest =
            release.map(|release| manifests::cited_manifest(engine, release)).transpose()?;
        let comparisons = manifest.iter().flat_map(|manifest| {
            self.candidates.iter().map(move |candidate| Comparison {
                chunk_id: candidate.chunk_id,
                source_state: manifest.source(candidate.source_id),
                reasons: manifest.objections(candidate, at),
            })
        });
        body.set("candidates", &self.candidates)?;
        body.set("admitted_chunk_ids", &Vec::from_iter(self.admitted_chunk_ids()))?;
        body.set("comparisons", &Vec::from_iter(comparisons))
    }

    fn findings(&self, engine: &Engine, at: Time) -> Result<Vec<Finding>> {
        Ok(self.with_pages(engine, |pages| self.findings_in(pages, at))?.unwrap_or_default())
    }
}

impl GateRecord {
    /// The owners of each source that this decision names, unless nothing was wrong with it.
    pub fn owners(&self, engine: &Engine) -> Result<BTreeMap<String, Vec<String>>> {
        let screened = self.screened.iter().map(|it| it.chunk.candidate());
        let sources =
            BTreeSet::from_iter(self.candidates.iter().chain(screened).map(|it| it.source_id));
        let owners = self.with_pages(engine, |pages| {
            let owned = |id: &str| {
                Some((
                    id.into(),
                    pages.owner(id).map(owner_names)?.into_iter().map(Into::into).collect(),
                ))
            };
            sources.into_iter().filter_map(owned).collect()
        });
        Ok(owners?.unwrap_or_default())
    }

    /// `None` if no chunk was found wanting against a release.
    fn with_pages<T>(
        &self,
        engine: &Engine,
        read: impl FnOnce(Pages<'_>) -> T,
    ) -> Result<Option<T>> {
        let is_clean = self.status == Status::Pass && self.screened.is_empty();
        let Some(release) = self.release.as_ref().filter(|_| self.rests_on_release() && !is_clean)
        else {
            return Ok(None);
        };
        let manifest = manifests::cited_manifest(engine, release)?;
        let file = self.corpus.as_deref().filter(|_| self.signature_file.is_some());
        let owners = manifests::cited_owners(engine, release, &manifest, file);
        // A gate on files keeps no list, and the next build replaces the one beside them.
        let current = file.filter(|_| owners.is_none());
        let current = current.and_then(|file| watch::reported_release(engine, Some(file)).ok());
        let today = current.as_deref().map(|held| Pages::of(held, engine));
        Ok(Some(read(Pages {
            manifest: &manifest,
            owners: owners.as_deref(),
            today: today.as_ref(),
        })))
    }

    fn findings_in(&self, pages: Pages<'_>, at: Time) -> Vec<Finding> {
        let mut findings = Vec::new();
        for denial in &self.denied {
            if let Some(chunk) = self.candidates.find(&denial.chunk_id) {
                findings.extend(denial.reasons.iter().map(|it| pages.finding(chunk, it, at)));
            }
        }
        for refused in &self.refused_texts {
            let chunk = self.candidates.find(&refused.chunk_id);
            findings.extend(chunk.map(|chunk| self.text_finding(pages, chunk, refused.code)));
        }
        let lead = if self.screen == Some(Screen::History) { "withheld" } else { "screened out" };
        for Screened { chunk, reasons, text_fault } in &self.screened {
            let chunk = chunk.candidate();
            let stale = reasons.iter().map(|reason| pages.finding(chunk, reason, at));
            let all = stale.chain(text_fault.map(|fault| self.text_finding(pages, chunk, fault)));
            findings
                .extend(all.map(|it| Finding { subject: format!("{lead} {}", it.subject), ..it }));
        }
        findings
    }

    fn text_finding(&self, pages: Pages<'_>, chunk: Candidate<'_>, fault: TextFault) -> Finding {
        let text = self.texts.find(chunk.chunk_id).filter(|_| fault == TextFault::Altered);
        Finding {
            code: fault.to_string(),
            expected: text.and_then(|text| text.chunk_sha256.clone()),
            actual: text.map(|text| text.text_sha256.to_string()),
            remedy: Some(fault.remedy().into()),
            ..pages.about(chunk)
        }
    }
}

/// What a release knows of its sources.
#[derive(Clone, Copy)]
pub(super) struct Pages<'a> {
    manifest: &'a Manifest,
    owners: Option<&'a Owners>,
    /// The corpus's current release, which names the owners if this one no longer can.
    today: Option<&'a Pages<'a>>,
}

impl<'a> Pages<'a> {
    /// A denial stands without its owners, so a list that cannot be read is no error.
    pub fn of(held: &'a LoadedRelease, engine: &Engine) -> Self {
        Self {
            manifest: held.release.manifest(),
            owners: held.owners(engine).ok().flatten(),
            today: None,
        }
    }

    pub fn denied_sources(self, record: &GateRecord) -> Vec<DeniedSource> {
        let denied = record.denied.iter();
        self.sources(
            denied.filter_map(|it| Some((record.candidates.find(&it.chunk_id)?, it.reasons))),
        )
    }

    /// Adds to a refusal of one chunk whose source that is.
    pub fn name_owner(self, refusal: Error, source_id: &str) -> Error {
        let Some(owner) = self.owner(source_id) else { return refusal };
        Error { reason: format!("{}; its owner is {}", refusal.reason, quote(owner)), ..refusal }
    }

    /// Says why an empty retrieval is empty.
    pub fn nothing_left(self, fault: Error, screened: &[Screened]) -> Error {
        let stale = screened.iter().filter(|it| !it.reasons.is_empty());
        let sources = self.sources(stale.map(|it| (it.chunk.candidate(), it.reasons)));
        let Some(first) = sources.first() else { return fault };
        let left_out = counted(screened.len(), "chunk");
        let reason = format!("{}; screening left out {left_out}, such as {first}", fault.reason);
        Error { reason, ..fault }.help(&first.remedy)
    }

    fn sources<'c>(
        self,
        chunks: impl Iterator<Item = (Candidate<'c>, Reasons)>,
    ) -> Vec<DeniedSource> {
        let mut all = Vec::<(&str, Reasons)>::new();
        for (Candidate { source_id, .. }, reasons) in chunks {
            match all.iter().position(|(known, _)| *known == source_id) {
                Some(at) => all[at].1 = all[at].1.iter().chain(reasons.iter()).collect(),
                None if all.len() < MAX_DESCRIBED => all.push((source_id, reasons)),
                None => {}
            }
        }
        let describe = |(source_id, reasons): (&str, Reasons)| {
            let mut remedies = Vec::from_iter(reasons.iter().map(|it| self.remedy(source_id, it)));
            remedies.dedup();
            DeniedSource {
                source_id: source_id.into(),
                owner: self.owner(source_id).map(Into::into),
                reasons,
                remedy: remedies.join("; "),
            }
        };
        all.into_iter().map(describe).collect()
    }

    fn owner(&self, source_id: &str) -> Option<&str> {
        match self.owners {
            Some(owners) => owners.line(self.manifest, source_id),
            None => self.today?.owner(source_id),
        }
    }

    fn remedy(self, source_id: &str, reason: Reason) -> String {
        let source = Listed::find(self.owners, self.manifest, source_id);
        let remedy = match reason {
            _ if source_id.is_empty() => "the chunk has no stamp; ingest it again through `stamp`",
            Reason::SourceNotInSignedRelease if !source.reasons.is_empty() => {
                return left_out_remedy(source);
            }
            // The two ids look the same wherever they are shown.
            Reason::SourceNotInSignedRelease
                if self.manifest.source(&source_id.nfc().collect::<String>()).is_some() =>
            {
                "the release has this id in Unicode NFC; stamp the chunk with that form of it"
            }
            Reason::SourceNotInSignedRelease if let Some(id) = self.respelled(source_id) => {
                return format!(
                    "the release has this id as {}; stamp the chunk with that",
                    quote(id)
                );
            }
            Reason::SourceNotInSignedRelease => {
                "delete the chunk with `index sync`, or make its source eligible and release again"
            }
            Reason::ContextReleaseMismatch => {
                "run `index sync`, which stamps unchanged chunks with the release's id"
            }
            Reason::SourceDigestMismatch => {
                "the chunk is from another version of the source; ingest the released version"
            }
            Reason::SourceStateExpired if source.date_in_page => {
                "have the owner review the source and update its date, release again, and ingest \
                 it again: the date is in the page, so its digest changes"
            }
            Reason::SourceStateExpired => {
                "have the owner review the source, and release again; its chunks can stay unless \
                 that changes the file, in which case ingest it again"
            }
        };
        remedy.into()
    }

    /// The id in the release that is the same path, such as `hr/a.md` for `./hr\a.md`.
    fn respelled(self, source_id: &str) -> Option<&'a str> {
        let parts = source_id.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
        let plain = String::from_iter(Vec::from_iter(parts).join("/").nfc());
        Some(self.manifest.source(&plain)?.source_id)
    }

    fn finding(self, chunk: Candidate<'_>, reason: Reason, at: Time) -> Finding {
        let (expected, actual) = match (reason, self.manifest.source(chunk.source_id)) {
            (Reason::SourceNotInSignedRelease, _) | (_, None) => {
                let sources = counted(self.manifest.sources().len(), "source");
                (format!("a source in the release, which has {sources}"), chunk.source_id.into())
            }
            (Reason::ContextReleaseMismatch, _) => {
                (self.manifest.release_id().into(), chunk.context_release_id.into())
            }
            (Reason::SourceDigestMismatch, Some(state)) => {
                (state.content_sha256.to_string(), chunk.source_content_sha256.into())
            }
            (Reason::SourceStateExpired, Some(state)) => {
                (format!("a request before {}", state.expires_at), at.to_string())
            }
        };
        Finding {
            code: reason.to_string(),
            expected: Some(expected),
            actual: Some(actual),
            remedy: Some(self.remedy(chunk.source_id, reason)),
            ..self.about(chunk)
        }
    }

    fn about(self, chunk: Candidate<'_>) -> Finding {
        let page = page(chunk.source_id, self.owner(chunk.source_id));
        Finding {
            subject: format!("chunk {} of {page}", quote(chunk.chunk_id)),
            source_id: Some(chunk.source_id.into()),
            ..Finding::default()
        }
    }
}

fn left_out_remedy(source: Listed<'_>) -> String {
    let why = Vec::from_iter(source.reasons.iter().map(|it| format!("`{it}`"))).join(" and ");
    let way_in = ExclusionReason::remedies(source.reasons);
    let or_out =
        if source.is_withdrawn() { "; or delete its chunks with `index sync`" } else { "" };
    format!("the build left it out as {why}; {way_in}, release again and ingest it again{or_out}")
}
