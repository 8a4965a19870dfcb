//! The bytes of a release: its manifest, and the three documents that the manifest covers.

mod precedence;
mod publish;
mod published;

use std::collections::BTreeMap;
use std::io::Write as _;

use ambitgate_core::context::{FreshnessReport, Manifest, ManifestHeader, SourceState, limits};
use ambitgate_core::text::quote;
use ambitgate_core::{Digest, Time};
use ambitgate_signing::PublicKey;
use serde::Serialize;

use self::precedence::Policy;
pub(crate) use self::publish::replace_file;
pub use self::published::Published;
use crate::stated::Page;
use crate::{Edition, Error, Reason, Survey};

const SOURCES_SCHEMA: &str = "ambitgate.sources.v1";

/// A release in memory, not yet signed.
#[derive(Debug)]
pub struct Release {
    edition: Edition,
    manifest: Vec<u8>,
    sources: Vec<u8>,
    freshness_report: Vec<u8>,
    precedence_policy: Vec<u8>,
    overruled: Vec<String>,
}

impl Release {
    /// Refuses a survey that leaves out a critical source, has no eligible one, or has a tie.
    pub fn of(survey: &Survey) -> Result<Self, Error> {
        let critical = survey.excluded.iter().filter(|excluded| excluded.critical);
        let critical: Vec<_> = critical
            .map(|out| format!("{} ({})", quote(&out.source_id), out.objection.detail))
            .collect();
        if !critical.is_empty() {
            return Err(Error::Critical(critical));
        }
        let Some(first_expiry) = survey.sources.iter().map(|source| source.expires_at).min() else {
            let commonest = survey.reasons().into_iter().rev().max_by_key(|&(_, count)| count);
            return Err(Error::Empty { commonest: commonest.map(|(reason, _)| reason) });
        };
        let policy = Policy::decide(&survey.sources)?;
        let precedence_policy = pretty(&policy);
        let freshness_report = pretty(&Report {
            order: FreshnessReport::V1 { built_at: survey.at },
            source_count: survey.sources.len(),
            reviewed_by_default: survey.sources.iter().filter(|s| s.reviewed_by_default).count(),
            first_expiry,
            excluded: survey.reasons(),
        });
        let sources = list_sources(survey);
        let header = ManifestHeader {
            release_id: survey.release_id.as_str().into(),
            sources_sha256: Digest::of(&sources),
            freshness_report_sha256: Digest::of(&freshness_report),
            precedence_policy_sha256: Digest::of(&precedence_policy),
        };
        let states = survey.sources.iter().map(|source| SourceState {
            source_id: &source.source_id,
            content_sha256: source.content_sha256.into(),
            expires_at: source.expires_at,
        });
        let ingestion_key = survey.ingestion_key.as_ref().map(PublicKey::to_der);
        let manifest = Manifest::render_with_key(&header, ingestion_key, states);
        if manifest.len() as u64 > limits::MANIFEST_BYTES || survey.sources.len() > limits::SOURCES
        {
            let problem = "would be past the gate's limit of 1 GiB or 5,000,000 sources";
            return Err(Error::input("manifest.json".as_ref(), problem, "split the corpus"));
        }
        let overruled = policy.overruled().collect();
        let edition = Edition::of(&header.release_id, &manifest);
        Ok(Self { edition, manifest, sources, freshness_report, precedence_policy, overruled })
    }

    pub fn edition(&self) -> &Edition {
        &self.edition
    }

    /// The bytes to sign.
    pub fn manifest(&self) -> &[u8] {
        &self.manifest
    }

    /// A sentence for each claim that lost to one of higher precedence. Safe to print.
    pub fn overruled(&self) -> &[String] {
        &self.overruled
    }
}

/// The gate reads this at every cold start, so it has totals and no rows.
#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    order: FreshnessReport,
    source_count: usize,
    reviewed_by_default: usize,
    first_expiry: Time,
    excluded: BTreeMap<Reason, usize>,
}

/// The row of a source that is left out.
///
/// Only the page's own faults have details, since how a register was saved must not show here.
#[derive(Serialize)]
struct Row<'a> {
    source_id: &'a str,
    owner: Option<&'a str>,
    reason: Reason,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    also: Vec<Reason>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    details: Vec<&'a str>,
}

fn list_sources(survey: &Survey) -> Vec<u8> {
    let excluded = survey.excluded.iter().map(|excluded| Row {
        source_id: &excluded.source_id,
        owner: excluded.owner.as_deref(),
        reason: excluded.objection.reason,
        also: excluded.also.iter().map(|objection| objection.reason).collect(),
        details: excluded.objections().map(|it| &*it.detail).filter(|it| Page::has(it)).collect(),
    });
    let mut bytes = format!("{{\n  \"schema_version\": \"{SOURCES_SCHEMA}\"").into_bytes();
    write_rows(&mut bytes, "sources", survey.sources.iter());
    write_rows(&mut bytes, "excluded", excluded);
    bytes.extend(b"\n}\n");
    bytes
}

/// One row to a line, so that two releases compare well as text.
fn write_rows(bytes: &mut Vec<u8>, name: &str, rows: impl Iterator<Item: Serialize>) {
    write!(bytes, ",\n  \"{name}\": [").expect("memory can be written to");
    for (index, row) in rows.enumerate() {
        bytes.extend(if index == 0 { &b"\n    "[..] } else { b",\n    " });
        serde_json::to_writer(&mut *bytes, &row).expect("a row has only string keys");
    }
    bytes.extend(b"\n  ]");
}

fn pretty(document: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(document).expect("a document has only string keys");
    bytes.push(b'\n');
    bytes
}
