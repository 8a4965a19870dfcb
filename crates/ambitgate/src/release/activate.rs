//! Making a release the current one, in one step for every process that shares the journal.

use std::path::Path;

use ambitgate_core::text::quote;
use ambitgate_journal::{Event, Tx};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::history::{Adoption, current};
use super::owners::{Owners, list_beside};
use super::watch::are_stored;
use super::{Anchor, DEFAULT_CORPUS, ReleaseFiles, ReleaseRef};
use crate::engine::{Caller, Evidence, EvidenceRef, Operation, Role};
use crate::source::{absolute, corpus_name};
use crate::{Digest, Engine, Error, ErrorKind, Result, files};

/// Verify a release and make it a corpus's current one.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Activate {
    /// The exact text of the manifest.
    pub manifest: String,
    /// The exact text of its signature bundle.
    pub signature: String,
    /// The exact text of its freshness report, which dates it.
    #[serde(default)]
    pub freshness_report: Option<String>,
    /// The exact text of its `sources.json`, which names owners. Any other is ignored.
    #[serde(default)]
    pub sources: Option<String>,
    /// Who must have signed it.
    pub trust: Anchor,
    /// Defaults to `default`.
    #[serde(default)]
    pub corpus: Option<String>,
    /// Go back to a release that has been superseded.
    #[serde(default)]
    pub rollback: bool,
    /// Where the manifest is. A rollback with no `corpus` is for the gate that reads this file, if
    /// there is one and it has moved on.
    #[serde(default)]
    pub manifest_path: Option<String>,
}

impl Activate {
    /// Reads a release from its manifest, its signature and the files beside them.
    pub fn from_files(manifest: &Path, signature: &Path, trust: Anchor) -> Result<Self> {
        let bytes = ReleaseFiles::read(manifest, signature)?;
        let text = |bytes, code, path| {
            String::from_utf8(bytes)
                .map_err(|error| Error::refused(code, error).about(files::shown(path)))
        };
        Ok(Self {
            manifest: text(bytes.manifest, "manifest_invalid", manifest)?,
            signature: text(bytes.signature, "signature_invalid", signature)?,
            freshness_report: bytes
                .freshness_report
                .and_then(|bytes| String::from_utf8(bytes).ok()),
            sources: list_beside(manifest)?.and_then(|bytes| String::from_utf8(bytes).ok()),
            trust,
            corpus: None,
            rollback: false,
            manifest_path: Some(absolute(manifest).to_string_lossy().into_owned()),
        })
    }
}

/// The answer to [`Activate`].
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Activated {
    /// The corpus.
    pub corpus: String,
    /// The release, by its id and digests.
    #[serde(flatten)]
    pub release: ReleaseRef,
    /// How many sources the release has.
    pub source_count: usize,
    /// The record of this answer.
    pub evidence: EvidenceRef,
}

impl Operation for Activate {
    const NAME: &'static str = "release/activate";
    const ROLES: &'static [Role] = &[];
    type Output = Activated;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Activated> {
        let journal = engine.journal();
        let corpus = corpus_name(self.corpus.as_deref().unwrap_or(DEFAULT_CORPUS))?;
        let bare = self.manifest_path.filter(|_| self.rollback && self.corpus.is_none());
        self.trust.trust()?;
        let bytes = ReleaseFiles {
            manifest: self.manifest.into(),
            signature: self.signature.into(),
            freshness_report: self.freshness_report.map(Into::into),
        };
        let release = match bytes.verify(&self.trust, None) {
            Ok(release) => release,
            Err(error) => {
                let refusal =
                    Refusal::new(corpus, Digest::of(&bytes.manifest), &error, caller.to_string());
                journal.write(move |tx| tx.append(&refusal))?;
                return Err(Error { kind: ErrorKind::Refused, ..error });
            }
        };
        let list = self.sources.map(String::into_bytes);
        let list = list.filter(|list| Owners::parse(release.manifest(), list).is_some());
        let list = list.map(|list| (list, release.manifest().header().sources_sha256));
        // A prune may take a document that no record cites yet, and it is then stored again.
        loop {
            bytes.store(journal, &release, &self.trust)?;
            list.iter().try_for_each(|(list, digest)| journal.put_blob(list, *digest))?;
            self.trust.pin(engine.home())?;
            let mut adoption = Adoption::new(corpus.clone(), &release, self.rollback, caller);
            adoption.sources_sha256 = list.as_ref().map(|(_, digest)| *digest);
            let bare = bare.clone();
            if let Some(answer) = journal.write(move |tx| adopt(tx, adoption, bare))? {
                return answer;
            }
        }
    }
}

/// Records the activation or its refusal. `None` if one of its documents is not stored.
fn adopt(
    tx: &mut Tx<'_>,
    mut adoption: Adoption,
    bare: Option<String>,
) -> Result<Option<Result<Activated>>> {
    let manifest = adoption.release.manifest_sha256;
    if let Some(gate) = bare.map(|path| current(tx, &path)).transpose()?.flatten()
        && gate.adoption.release.manifest_sha256 != manifest
    {
        adoption.corpus = gate.adoption.corpus;
    }
    if let Some(error) = adoption.objection(tx, tx.now())? {
        tx.append(&Refusal::new(adoption.corpus, manifest, &error, adoption.by))?;
        return Ok(Some(Err(error)));
    }
    if !are_stored(tx, &adoption.blobs())? {
        return Ok(None);
    }
    let evidence = EvidenceRef { id: tx.append(&adoption)? };
    let Adoption { corpus, release, source_count, .. } = adoption;
    Ok(Some(Ok(Activated { corpus, release, source_count, evidence })))
}

#[derive(Serialize, Deserialize)]
pub(super) struct Refusal {
    corpus: String,
    manifest_sha256: Digest,
    code: String,
    reason: String,
    by: String,
}

impl Refusal {
    fn new(corpus: String, manifest_sha256: Digest, error: &Error, by: String) -> Self {
        Self {
            corpus,
            manifest_sha256,
            code: error.code.to_string(),
            reason: error.reason.clone(),
            by,
        }
    }
}

impl Event for Refusal {
    const KIND: &'static str = "release.refused";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("corpus", &self.corpus);
        add("status", "refused");
    }
}

impl Evidence for Refusal {
    fn summary(&self) -> String {
        format!("{} refused a release: {}", quote(&self.corpus), self.reason)
    }
}
