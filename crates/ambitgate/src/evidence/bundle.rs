//! Proof of the model calls that held a source, for someone who has only the public keys.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;

use ambitgate_core::text::quote;
use ambitgate_journal::{Elsewhere, Entry, Event, LogVerifier, Receipt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::uses::Pass;
use super::{ListUses, Use, Uses, window};
use crate::engine::{Caller, Operation, Role};
use crate::gate::{AssemblyRecord, GateRecord};
use crate::release::{Anchor, Release, ReleaseFiles, ReleaseRef};
use crate::{Digest, Engine, Error, EvidenceId, Result, Time};

/// Get a page of `journal/uses` with all that proves it. Pages join into one bundle: add up their
/// `calls`, `receipts` and `releases`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MakeBundle {
    /// The source.
    pub source_id: String,
    /// By default every corpus.
    #[serde(default)]
    pub corpus: Option<String>,
    /// Calls from this time, this date in UTC, or this long ago, as in `7d`.
    #[serde(default, deserialize_with = "window::since")]
    #[schemars(with = "Option<window::Moment>")]
    pub since: Option<Time>,
    /// Up to this time, given in the same way. A date includes the whole day.
    #[serde(default, deserialize_with = "window::until")]
    #[schemars(with = "Option<window::Moment>")]
    pub until: Option<Time>,
    /// The last answer's `next`.
    #[serde(default)]
    pub before: Option<EvidenceId>,
}

/// Model calls that held a source, with their proof. Nothing in it counts until it is checked.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    /// The version of this format.
    pub schema_version: BundleVersion,
    /// What was asked.
    pub question: MakeBundle,
    /// The model calls, the latest first.
    pub calls: Vec<EvidenceId>,
    /// Present if earlier calls were left for another page.
    pub next: Option<EvidenceId>,
    /// Present if calls may be lacking because these records were pruned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<Elsewhere>,
    /// One for each call, and for the decision that it follows.
    pub receipts: Vec<Receipt>,
    /// Each release that was current at a call, by the digest of its signature.
    pub releases: BTreeMap<Digest, BundledRelease>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub enum BundleVersion {
    #[serde(rename = "ambitgate.bundle.v1")]
    V1,
}

/// The exact text of a release's two files.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BundledRelease {
    /// The manifest.
    pub manifest: String,
    /// Its signature, as cosign writes it.
    pub signature: String,
}

impl Operation for MakeBundle {
    const NAME: &'static str = "journal/bundle";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Bundle;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Bundle> {
        let Self { source_id, corpus, since, until, before } = self.clone();
        let list = ListUses { source_id, corpus, since, until, before, ..ListUses::default() };
        let Uses { uses, next, elsewhere, .. } = list.run(engine, caller)?;
        let records = BTreeSet::from_iter(uses.iter().flat_map(|it| [it.decision, it.id]));
        let receipts = records.into_iter().map(|id| Ok(engine.journal().prove(id)?));
        let cited = HashMap::<_, _>::from_iter(
            uses.iter().map(|it| (it.release.signature_sha256, &it.release)),
        );
        let releases = cited.into_iter().map(|(digest, release)| {
            let files = ReleaseFiles::stored(engine.journal(), release)?;
            let text = |bytes| {
                String::from_utf8(bytes).map_err(|it| Error::invalid("manifest_invalid", it))
            };
            Ok((
                digest,
                BundledRelease {
                    manifest: text(files.manifest)?,
                    signature: text(files.signature)?,
                },
            ))
        });
        Ok(Bundle {
            schema_version: BundleVersion::V1,
            question: self,
            calls: uses.iter().map(|it| it.id).collect(),
            next,
            elsewhere,
            receipts: receipts.collect::<Result<_>>()?,
            releases: releases.collect::<Result<_>>()?,
        })
    }
}

impl Bundle {
    /// Adds the page that follows this one.
    pub fn extend(&mut self, page: Self) {
        self.calls.extend(page.calls);
        self.receipts.extend(page.receipts);
        self.releases.extend(page.releases);
        self.next = page.next;
        self.elsewhere = page.elsewhere.or(self.elsewhere.take());
    }

    /// The calls as their records have them, if the bundle proves each: a journal that one of
    /// `log_keys` signed holds the call and its PASS, the call held the source within the times
    /// that were asked for, and a release that one of `signers` signed approved that version then.
    ///
    /// It cannot show that no other call held the source.
    pub fn check(&self, log_keys: &[LogVerifier], signers: &[Anchor]) -> Result<Vec<Use>> {
        signers.iter().try_for_each(|signer| signer.trust().map(drop))?;
        if self.calls.is_empty() {
            return Err(unproven("it has no model call, so it proves nothing"));
        }
        if !self.calls.is_sorted_by(|later, earlier| later > earlier) {
            return Err(unproven("its calls are repeated, or out of order"));
        }
        let entries = self.receipts.iter().map(|receipt| {
            let each = log_keys.iter().map(|key| receipt.check(key).map_err(unproven));
            let checked = first_ok(each).unwrap_or_else(|| Err(unproven("no log key was given")));
            Ok((
                receipt.id,
                checked.map_err(|error| error.about(format!("record {}", receipt.id)))?,
            ))
        });
        let releases = self.releases.values().map(|release| {
            let release = release.verify(signers)?;
            Ok((release.reference().signature_sha256, release))
        });
        let proven = Proven {
            entries: entries.collect::<Result<_>>()?,
            releases: releases.collect::<Result<_>>()?,
        };
        let check = |id: &EvidenceId| {
            proven.call(*id, &self.question).map_err(|error| error.about(format!("call {id}")))
        };
        self.calls.iter().map(check).collect()
    }
}

impl BundledRelease {
    fn verify(&self, signers: &[Anchor]) -> Result<Release> {
        let (manifest, signature) = (self.manifest.clone().into(), self.signature.clone().into());
        let files = ReleaseFiles { manifest, signature, freshness_report: None };
        let verified = first_ok(signers.iter().map(|signer| files.verify(signer, None)));
        verified.and_then(Result::ok).ok_or_else(|| {
            unproven(format!("no given signer signed edition {:.12}", Digest::of(&self.manifest)))
        })
    }
}

/// The records and the releases of a bundle, once their signatures have held.
struct Proven {
    entries: HashMap<EvidenceId, Entry>,
    releases: HashMap<Digest, Release>,
}

impl Proven {
    fn call(&self, id: EvidenceId, question: &MakeBundle) -> Result<Use> {
        let (entry, call) = self.record::<AssemblyRecord>(id)?;
        let (_, decision) = self.record::<GateRecord>(call.decision)?;
        let pass = Pass::of(&decision, &question.source_id, question.corpus.as_deref());
        let used = pass.and_then(|pass| pass.used_by(entry, &call));
        let used = used
            .ok_or_else(|| unproven(format!("it did not hold {}", quote(&question.source_id))))?;
        let times = question.since.unwrap_or(Time::MIN)..=question.until.unwrap_or(Time::MAX);
        if !times.contains(&entry.at) {
            return Err(unproven("it is outside the times that were asked for"));
        }
        let release = self.release(&used.release)?;
        call.check(&decision, release.manifest(), release.text_check(), entry.at)
            .map_err(unproven)?;
        Ok(used)
    }

    fn record<E: Event>(&self, id: EvidenceId) -> Result<(&Entry, E)> {
        let lacking = || unproven(format!("there is no receipt for the {} record {id}", E::KIND));
        let entry = self.entries.get(&id).ok_or_else(lacking)?;
        Ok((entry, entry.event().map_err(unproven)?.ok_or_else(lacking)?))
    }

    fn release(&self, cited: &ReleaseRef) -> Result<&Release> {
        let is_cited = |it: &&Release| {
            let own = it.reference();
            (own.manifest_sha256, &own.release_id) == (cited.manifest_sha256, &cited.release_id)
        };
        let found = self.releases.get(&cited.signature_sha256).filter(is_cited);
        found.ok_or_else(|| unproven(format!("its release, {cited}, is missing")))
    }
}

/// The first success, or else the last failure.
fn first_ok<T>(mut attempts: impl Iterator<Item = Result<T>>) -> Option<Result<T>> {
    let mut last = None;
    attempts
        .find_map(|attempt| attempt.map_err(|error| last = Some(error)).ok())
        .map(Ok)
        .or(last.map(Err))
}

fn unproven(reason: impl Display) -> Error {
    Error::refused("unproven", reason)
}
