//! A gate decision for people: what each chunk carried against what the release says.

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
use crate::release::{LoadedRelease, Owners, manifests};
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
        format!("{} for request {request}: {outcome}{left_out}{release}", self.status)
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
        let is_clean = self.status == Status::Pass && self.screened.is_empty();
        let Some(release) = self.release.as_ref().filter(|_| self.rests_on_release() && !is_clean)
        else {
            return Ok(Vec::new());
        };
        let manifest = manifests::cited_manifest(engine, release)?;
        let file = self.corpus.as_deref().filter(|_| self.signature_file.is_some());
        let owners = Owners::read(engine, &manifest, file).ok().flatten();
        let pages = Pages { manifest: &manifest, owners: owners.as_ref() };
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
        Ok(findings)
    }
}

impl GateRecord {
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
    pub manifest: &'a Manifest,
    pub owners: Option<&'a Owners>,
}

impl<'a> Pages<'a> {
    /// A denial stands without its owners, so a list that cannot be read is no error.
    pub fn of(held: &'a LoadedRelease, engine: &Engine) -> Self {
        Self { manifest: held.release.manifest(), owners: held.owners(engine).ok().flatten() }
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
        let describe = |(source_id, reasons): (&str, Reasons)| DeniedSource {
            source_id: source_id.into(),
            owner: self.owner(source_id).map(Into::into),
            reasons,
            remedy: Vec::from_iter(reasons.iter().map(|it| self.remedy(source_id, it))).join("; "),
        };
        all.into_iter().map(describe).collect()
    }

    fn owner(&self, source_id: &str) -> Option<&str> {
        self.owners?.find(self.manifest, source_id)
    }

    fn remedy(self, source_id: &str, reason: Reason) -> String {
        let remedy = match reason {
            // The two ids look the same wherever they are shown.
            Reason::SourceNotInSignedRelease
                if self.manifest.source(&source_id.nfc().collect::<String>()).is_some() =>
            {
                "the release has this id in Unicode NFC; stamp the chunk with that form of it"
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
            Reason::SourceStateExpired => {
                "have the owner review the source, and release again; its chunks can stay"
            }
        };
        match self.owners.and_then(|owners| owners.why_excluded(source_id)) {
            Some(why) => format!("the build left it out as {}; {remedy}", quote(why)),
            None => remedy.into(),
        }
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
