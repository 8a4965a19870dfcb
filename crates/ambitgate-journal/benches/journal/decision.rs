//! A record shaped like a gate decision on 20 candidates, about 3 KB.

use std::sync::LazyLock;

use ambitgate_core::Digest;
use ambitgate_journal::{Event, EvidenceId, Journal, Kinds, LogKey, Result, Store, Table};
use serde::{Deserialize, Serialize};

const SOURCES: u64 = 10_000;
const MANIFEST: &[u8] = b"manifest";

pub const SETTINGS: Table<String> = Table::new("settings");

#[derive(Serialize, Deserialize)]
pub struct Decision {
    request_id: String,
    status: String,
    manifest: Digest,
    /// A chunk, its source, and the source's digest.
    candidates: Vec<(String, String, Digest)>,
}

impl Decision {
    pub fn new(n: u64) -> Self {
        static DIGEST: LazyLock<Digest> = LazyLock::new(|| Digest::of(MANIFEST));
        let mut random = fastrand::Rng::with_seed(n);
        let request_id = format!("{:016x}", random.u64(..));
        let status = if n.is_multiple_of(20) { "FAIL" } else { "PASS" }.into();
        let candidate = |_| {
            let source = source(random.u64(..SOURCES));
            (format!("{source}#1"), source, *DIGEST)
        };
        Self { request_id, status, manifest: *DIGEST, candidates: (0..20).map(candidate).collect() }
    }

    pub fn request_id(&self) -> &str {
        &self.request_id
    }
}

pub fn source(n: u64) -> String {
    format!("handbook/policies/page-{n}.md")
}

impl Event for Decision {
    const KIND: &'static str = "decision";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("request", &self.request_id);
        add("status", &self.status);
        self.candidates.iter().for_each(|(_, source, _)| add("source", source));
    }

    fn blobs(&self) -> Vec<Digest> {
        vec![self.manifest]
    }
}

pub fn open(store: impl Store + 'static, key: &LogKey) -> Journal {
    let kinds = Kinds::default().with::<Decision>();
    let journal = Journal::new(store, Some(key.clone()), kinds).unwrap();
    journal.put_blob(MANIFEST, Digest::of(MANIFEST)).unwrap();
    journal
}

/// Reads a table and appends, as a decision does.
pub fn decide(journal: &Journal, decision: Decision) -> EvidenceId {
    journal.write(move |tx| SETTINGS.get(tx, "release").and_then(|_| tx.append(&decision))).unwrap()
}

pub fn fill(journal: &Journal, records: u64) {
    for start in (0..records).step_by(1000) {
        let decisions: Vec<_> = (start..records.min(start + 1000)).map(Decision::new).collect();
        let appended = journal
            .write(move |tx| decisions.iter().map(|d| tx.append(d)).collect::<Result<Vec<_>>>());
        drop(appended.unwrap());
    }
}
