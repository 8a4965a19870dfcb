//! The steps that bring an index in step, released only once the whole index has been seen.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek as _, Write};
use std::iter;

use ambitgate_core::Time;
use ambitgate_core::context::TextFault;
use ambitgate_signing::TextCheck;
use serde::{Deserialize, Serialize};

use super::export_line::Line;
use super::{Action, Audit, Auditor, Chunk, Fault, IndexError, ManifestRef};

const SPOOL: &str = "keep the plan in a temporary file";

/// Gathers steps in a temporary file, so that a plan of any length takes no memory.
pub struct Planner<'a> {
    manifest: ManifestRef<'a>,
    auditor: Auditor<'a>,
    spool: BufWriter<File>,
    /// Chunks that may not be this corpus's, and must not make a mass delete look small.
    strangers: u64,
    /// Chunks to be deleted that seem to be another corpus's.
    foreign: u64,
}

impl<'a> Planner<'a> {
    pub fn new(manifest: ManifestRef<'a>, now: Time) -> Result<Self, IndexError> {
        let spool = BufWriter::new(tempfile::tempfile().map_err(IndexError::io(SPOOL))?);
        Ok(Self {
            manifest,
            auditor: Auditor::new(manifest, now)?,
            spool,
            strangers: 0,
            foreign: 0,
        })
    }

    /// Adds the step for `chunk`, if it needs one.
    pub fn visit(&mut self, chunk: Chunk<'_>) -> Result<Option<Action>, IndexError> {
        let Some(fault) = self.auditor.judge(chunk) else { return Ok(None) };
        let Fault { action: Some(action), text_fault, .. } = fault else {
            self.strangers += u64::from(chunk.is_unstamped());
            return Ok(None);
        };
        self.foreign += u64::from(self.auditor.corpora.seems_anothers(&chunk));
        let step = Step {
            action,
            chunk_id: Some(chunk.id),
            source_id: chunk.source_id,
            source_content_sha256: chunk.source_content_sha256,
            text_fault,
        };
        step.write(&mut self.spool)?;
        Ok(Some(action))
    }

    /// Ends the plan. One that deletes more than a quarter of the corpus's chunks, now or when another
    /// edition is retired, is refused unless `confirmed_deletes` covers it: that is what a release
    /// built from a partial listing looks like. One that seems to delete another corpus needs the
    /// exact count, since a standing allowance was not given with that in mind.
    pub fn finish(self, confirmed_deletes: u64) -> Result<Plan, IndexError> {
        let Self { manifest, auditor, mut spool, strangers, foreign } = self;
        let audit = auditor.finish();
        let (deleted, chunks) = (audit.delete + audit.held, audit.chunks - strangers);
        if foreign > 0 && deleted != confirmed_deletes {
            return Err(IndexError::OtherCorpus { deleted, foreign });
        }
        if deleted > chunks / 4 && deleted > confirmed_deletes {
            return Err(IndexError::MassDelete { deleted, chunks });
        }
        for (action, ids) in [(Action::Reingest, &audit.reingest), (Action::Add, &audit.add)] {
            for source in ids.iter().filter_map(|id| manifest.source(id)) {
                let source_content_sha256 = &*source.content_sha256.to_string();
                Step {
                    action,
                    chunk_id: None,
                    source_id: source.source_id,
                    source_content_sha256,
                    text_fault: None,
                }
                .write(&mut spool)?;
            }
        }
        let steps = spool.into_inner().map_err(IndexError::io(SPOOL))?;
        Ok(Plan { audit, check: TextCheck::of(&manifest)?, steps })
    }
}

/// A plan that has passed the mass-delete guard.
///
/// Its steps may be applied in any order and any number of times. After an interruption, plan
/// again: the new plan is what was left of the old one.
#[derive(Debug)]
pub struct Plan {
    audit: Audit,
    check: TextCheck,
    steps: File,
}

impl Plan {
    /// How the index stood before any step.
    pub fn audit(&self) -> &Audit {
        &self.audit
    }

    /// Every step: those for chunks in the store's order, then those for sources.
    pub fn steps(&self) -> Result<impl Iterator<Item = Result<Step, IndexError>> + '_, IndexError> {
        let steps = self.json_lines()?.lines().map(|line| Ok(serde_json::from_str(&line?)?));
        Ok(steps.map(|step: io::Result<Step>| step.map_err(IndexError::io(SPOOL))))
    }

    /// The steps that `wanted` keeps, `size` at a time.
    pub fn batches(
        &self,
        size: usize,
        wanted: impl Fn(Action) -> bool,
    ) -> Result<impl Iterator<Item = Result<Vec<Step>, IndexError>>, IndexError> {
        let mut steps =
            self.steps()?.filter(move |step| step.as_ref().map_or(true, |it| wanted(it.action)));
        Ok(iter::from_fn(move || {
            let batch = steps.by_ref().take(size).collect::<Result<Vec<_>, _>>();
            batch.map(|batch| (!batch.is_empty()).then_some(batch)).transpose()
        }))
    }

    /// What `step` does to its chunk, which now reads as `record`, a line of an export. Nothing, if
    /// the chunk has been ingested again since the plan was made.
    pub fn change(&self, step: &Step, record: &str) -> Option<Change> {
        let line = Line::parse(record).ok()?;
        let chunk = line.fields.chunk().ok()?;
        let is_same = chunk.source_id == step.source_id
            && chunk.source_content_sha256 == step.source_content_sha256
            && (step.text_fault.is_none() || chunk.text_fault(&self.check).is_some());
        match step.action {
            Action::Delete if is_same => Some(Change::Delete),
            Action::Restamp if is_same => {
                Some(Change::Replace(line.restamped(&self.audit.edition.release_id)))
            }
            _ => None,
        }
    }

    /// The steps as JSON Lines.
    pub fn json_lines(&self) -> Result<impl BufRead + '_, IndexError> {
        (&self.steps).rewind().map_err(IndexError::io(SPOOL))?;
        Ok(BufReader::new(&self.steps))
    }
}

/// What becomes of a stored chunk.
#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    Delete,
    /// By this record, which has the release's id in every copy of its stamp.
    Replace(String),
}

/// One thing to do.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step<Text = String> {
    pub action: Action,
    /// Absent from a step for a whole source.
    pub chunk_id: Option<Text>,
    pub source_id: Text,
    /// For a chunk, the digest that it had: skip the step if it has been ingested again since.
    /// For a source, the digest of the version to ingest.
    pub source_content_sha256: Text,
    /// Why a chunk of the approved version is deleted.
    pub text_fault: Option<TextFault>,
}

impl Step<&str> {
    fn write(&self, spool: &mut impl Write) -> Result<(), IndexError> {
        serde_json::to_writer(&mut *spool, self).map_err(IndexError::io(SPOOL))?;
        spool.write_all(b"\n").map_err(IndexError::io(SPOOL))
    }
}
