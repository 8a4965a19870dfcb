//! The part of a replay that needs no order: signatures, and the gate's rule.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use ambitgate_core::context::Manifest;
use ambitgate_journal::{Entry, Event};
use ambitgate_signing::{TextCheck, Trust};
use parking_lot::Mutex;

use crate::engine::{Evidence, Replayed};
use crate::gate::{Abandonment, AssemblyRecord, GateRecord, RecentPasses, Status};
use crate::lease::EndRecord;
use crate::records::registry;
use crate::release::{Adoption, Anchor, ReleaseFiles, ReleaseRef, manifests, text_check};
use crate::{Digest, Engine, Error, ErrorKind, EvidenceId, Result, Time};

/// What one record adds to the tally.
pub(super) enum Step {
    Gate {
        id: EvidenceId,
        passed: bool,
        used: Option<Used>,
        lease: Option<LiveLease>,
        replayed: Replayed,
    },
    Assembly {
        decision: EvidenceId,
        used: Option<Used>,
        lease: Option<LiveLease>,
        replayed: Replayed,
    },
    /// A record that reads or changes the tables.
    InOrder(Entry, Box<dyn Evidence>),
    Unreadable(EvidenceId, Error),
}

/// A lease that must have been live, and when.
pub(super) type LiveLease = (String, Time);

/// The manifest that a record relied on, which must have been its corpus's current one.
pub(super) struct Used {
    pub corpus: String,
    pub manifest: Digest,
}

/// A manifest that is trusted, or what that means for the records that cite it.
type Checked<T> = Result<T, Replayed>;

pub(super) struct Judge<'a> {
    engine: &'a Engine,
    signers: Vec<Trust>,
    /// Whether the signers were named for this journal, so that any other signer is a fault.
    exhaustive: bool,
    /// The first record that was not pruned when the replay began.
    start: u64,
    wanted: Range<u64>,
    signatures: Mutex<HashMap<(Digest, Digest), Checked<()>>>,
    /// By the key's SPKI, so that a signature is checked once for all editions.
    text_checks: Mutex<HashMap<Option<Vec<u8>>, Arc<TextCheck>>>,
    /// Apart from the engine's own, since a replay believes only the journal.
    recent: RecentPasses,
}

impl<'a> Judge<'a> {
    pub fn new(
        engine: &'a Engine,
        mut anchors: Vec<Anchor>,
        start: u64,
        wanted: Range<u64>,
    ) -> Result<Self> {
        let exhaustive = !anchors.is_empty();
        if !exhaustive {
            let configured = &engine.release_settings().trust;
            anchors.extend((!configured.is_empty()).then(|| configured.load()).transpose()?);
            anchors.extend(Anchor::pinned(engine.home())?);
        }
        let signers = anchors.iter().map(Anchor::trust).collect::<Result<_>>()?;
        let (signatures, text_checks, recent) = Default::default();
        Ok(Self { engine, signers, exhaustive, start, wanted, signatures, text_checks, recent })
    }

    /// `None` if the record has no bearing on the wanted decisions.
    pub fn step(&self, entry: Entry) -> Result<Option<Step>> {
        let id = entry.id;
        match self.try_step(entry) {
            Ok(step) => Ok(step),
            Err(Failure::Record(error)) => Ok(Some(Step::Unreadable(id, error))),
            Err(Failure::Store(error)) => Err(error),
        }
    }

    fn try_step(&self, entry: Entry) -> Result<Option<Step>, Failure> {
        let index = entry.id.index();
        if entry.kind == GateRecord::KIND && !self.wanted.contains(&index) {
            return Ok(None);
        }
        if let Some(record) = event::<GateRecord>(&entry)? {
            let (passed, used) =
                (record.status == Status::Pass, record.uses(record.release.as_ref()));
            let replayed = self.gate(&record, &entry)?.err().unwrap_or(Replayed::Same);
            let used = used.filter(|_| record.rests_on_release());
            let lease = record.lease_id.as_ref().filter(|_| record.is_judged());
            let lease = lease.map(|lease_id| (lease_id.clone(), entry.at));
            self.recent.keep(entry.id, record);
            return Ok(Some(Step::Gate { id: entry.id, passed, used, lease, replayed }));
        }
        if let Some(record) = event::<AssemblyRecord>(&entry)? {
            let decision = record.decision;
            if record.refusal.is_some() || !self.wanted.contains(&decision.index()) {
                return Ok(None);
            }
            let Some(pass) = self.decision(decision)?.filter(|_| decision.index() < index) else {
                return Err(Failure::Record(Error::refused(
                    "decision_unknown",
                    "it follows no decision",
                )));
            };
            let checked = self.manifest(record.release.as_ref())?.and_then(|manifest| {
                let differs = |error| Replayed::Differs(format!("assembly {}: {error}", entry.id));
                record
                    .check(&pass, &manifest, &*self.text_check(&manifest)?, entry.at)
                    .map_err(differs)
            });
            let (used, replayed) =
                (pass.uses(record.release.as_ref()), checked.err().unwrap_or(Replayed::Same));
            let lease = pass.lease_id.clone().map(|lease_id| (lease_id, entry.at));
            return Ok(Some(Step::Assembly { decision, used, lease, replayed }));
        }
        let bears_on_assemblies = [Abandonment::KIND, Adoption::KIND, EndRecord::KIND];
        if index >= self.wanted.end && !bears_on_assemblies.contains(&entry.kind.as_str()) {
            return Ok(None);
        }
        let event = registry().decode(&entry).map_err(Failure::Record)?;
        Ok(Some(Step::InOrder(entry, event)))
    }

    fn gate(&self, record: &GateRecord, entry: &Entry) -> Result<Checked<()>> {
        if !record.rests_on_release() {
            let stated =
                record.fault.as_ref().is_some_and(|fault| Status::from(fault) == record.status);
            return Ok(if stated {
                Ok(())
            } else {
                Err(differs("its status does not follow from its fault"))
            });
        }
        Ok(self.manifest(record.release.as_ref())?.and_then(|manifest| {
            let difference = record.difference(&manifest, &*self.text_check(&manifest)?, entry.at);
            difference.map_or(Ok(()), |reason| Err(differs(reason)))
        }))
    }

    fn text_check(&self, manifest: &Manifest) -> Checked<Arc<TextCheck>> {
        let (key, mut known) = (manifest.ingestion_key().map(Vec::from), self.text_checks.lock());
        if let Some(check) = known.get(&key) {
            return Ok(check.clone());
        }
        let check = Arc::new(text_check(manifest).map_err(differs)?);
        Ok(known.entry(key).or_insert(check).clone())
    }

    fn decision(&self, id: EvidenceId) -> Result<Option<Arc<GateRecord>>> {
        if let Some(pass) = self.recent.get(id) {
            return Ok(Some(pass));
        }
        let entry = self.engine.journal().read(|snapshot| snapshot.entry(id))?;
        Ok(entry.and_then(|entry| entry.event().ok().flatten()).map(Arc::new))
    }

    /// The manifest that a record cites, once a trusted signer is shown to have signed it.
    fn manifest(&self, release: Option<&ReleaseRef>) -> Result<Checked<Arc<Manifest>>> {
        let Some(release) = release else { return Ok(Err(differs("it names no release"))) };
        let signed = {
            let mut known = self.signatures.lock();
            let key = (release.manifest_sha256, release.signature_sha256);
            match known.get(&key) {
                Some(signed) => signed.clone(),
                None => known.entry(key).insert_entry(self.signature(release)?).get().clone(),
            }
        };
        if let Err(replayed) = signed {
            return Ok(Err(replayed));
        }
        match manifests::cited_manifest(self.engine, release) {
            Ok(manifest) if manifest.release_id() == release.release_id => Ok(Ok(manifest)),
            Ok(_) => Ok(Err(differs("its release id is not its manifest's"))),
            Err(error) if error.kind == ErrorKind::Invalid => Ok(Err(differs(error))),
            Err(error) => Err(error),
        }
    }

    fn signature(&self, release: &ReleaseRef) -> Result<Checked<()>> {
        let files = match ReleaseFiles::stored(self.engine.journal(), release) {
            Err(error) if error.kind == ErrorKind::Insufficient => {
                // It is no gap in the evidence if a prune has just taken the document.
                self.engine.journal().read(|now| now.require_unpruned(self.start))?;
                return Ok(Err(Replayed::Incomplete(error.reason)));
            }
            files => files?,
        };
        if self
            .signers
            .iter()
            .any(|signer| signer.verify(&files.manifest, &files.signature).is_ok())
        {
            return Ok(Ok(()));
        }
        let reason = format!("no trusted signer signed manifest {:.12}", release.manifest_sha256);
        Ok(Err(match self.exhaustive {
            true => Replayed::Differs(reason),
            false => Replayed::Incomplete(format!(
                "{reason}; give its signer's key or certificate identity"
            )),
        }))
    }
}

impl GateRecord {
    fn uses(&self, release: Option<&ReleaseRef>) -> Option<Used> {
        Some(Used {
            corpus: self.corpus.clone().unwrap_or_default(),
            manifest: release?.manifest_sha256,
        })
    }
}

/// A record that makes no sense is a finding; a store that fails ends the replay.
#[derive(derive_more::From)]
enum Failure {
    Record(Error),
    #[from]
    Store(Error),
}

fn event<E: Event>(entry: &Entry) -> Result<Option<E>, Failure> {
    entry.event().map_err(|error| Failure::Record(error.into()))
}

fn differs(reason: impl ToString) -> Replayed {
    Replayed::Differs(reason.to_string())
}
