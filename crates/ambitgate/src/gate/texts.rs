//! The check that follows a PASS: is each chunk's text what was stamped and signed?

use ambitgate_core::context::{Candidate, Candidates, ChunkText, TextFault, limits};
use ambitgate_core::text::quote;
use ambitgate_signing::TextCheck;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What a request said of its candidates' texts, in order of chunk id.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Texts(Vec<ChunkText>);

/// A chunk whose text did not pass.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RefusedText {
    pub chunk_id: String,
    pub code: TextFault,
}

impl Texts {
    /// An entry that fits no candidate is refused, or a mistyped id would skip the check.
    pub fn new(mut texts: Vec<ChunkText>, candidates: &Candidates) -> Result<Self> {
        let invalid = |at: usize, problem: &str| {
            Err(Error::invalid("request_invalid", format!("/texts/{at}: {problem}")))
        };
        for (at, text) in texts.iter().enumerate() {
            if candidates.find(&text.chunk_id).is_none() {
                return invalid(at, "its `chunk_id` is not a candidate's");
            }
            let stamp = text.chunk_sha256.iter().chain(&text.chunk_signature);
            if stamp.map(String::len).max() > Some(limits::VALUE_BYTES) {
                return invalid(at, &format!("a value is over {} bytes", limits::VALUE_BYTES));
            }
        }
        texts.sort_unstable_by(|a, b| a.chunk_id.cmp(&b.chunk_id));
        if let Some(pair) = texts.windows(2).find(|pair| pair[0].chunk_id == pair[1].chunk_id) {
            let reason = format!("/texts: {} has two entries", quote(&pair[0].chunk_id));
            return Err(Error::invalid("request_invalid", reason));
        }
        Ok(Self(texts))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        let stamps = self.0.iter().flat_map(|it| it.chunk_sha256.iter().chain(&it.chunk_signature));
        self.0.iter().map(|it| &it.chunk_id).chain(stamps).map(String::as_str)
    }

    pub fn find(&self, chunk_id: &str) -> Option<&ChunkText> {
        self.0.binary_search_by(|text| (*text.chunk_id).cmp(chunk_id)).ok().map(|at| &self.0[at])
    }

    pub fn fault(&self, check: &TextCheck, chunk: Candidate<'_>) -> Option<TextFault> {
        check.fault(chunk.source_id, chunk.source_content_sha256, self.find(chunk.chunk_id))
    }

    /// For each candidate, or for none if the request had no texts; its assemblies then answer
    /// for that. Signatures are slow, so call this outside the journal's transaction.
    pub fn faults(&self, check: &TextCheck, candidates: &Candidates) -> Vec<Option<TextFault>> {
        let checked = candidates.iter().take_while(|_| !self.is_empty());
        checked.map(|chunk| self.fault(check, chunk)).collect()
    }
}

pub(super) fn refusal(chunk: Candidate<'_>, fault: TextFault) -> Error {
    let (id, source) = (quote(chunk.chunk_id), quote(chunk.source_id));
    Error::refused(fault.code(), format!("chunk {id} of {source} {}", fault.problem()))
        .help(fault.remedy())
}
