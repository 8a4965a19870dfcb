//! What leaves a journal and comes back: no edit may pass for the original.

use std::cell::RefCell;
use std::fs::{self, File};
use std::os::unix::fs::FileExt as _;

use ambitgate_core::lease::LeaseId;
use ambitgate_core::{Digest, json};
use ambitgate_journal::{
    Archive, ArchiveStore, Checkpoint, Event, EvidenceId, Journal, Kinds, LogKey, LogVerifier,
    Receipt, SqliteStore, Store as _,
};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{Target, context, parsed, round_trip, seeds};

/// Fixed, so that an input means the same in each run.
const KEY: &str = "PRIVATE+KEY+fuzz+be6f6e5b+AQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

pub const CHECKPOINT: Target = Target {
    name: "checkpoint",
    seeds: || LOG.with(|log| seeds([&log.receipts[0].checkpoint])),
    run: |bytes| {
        let Some(read) = parsed::<Checkpoint>(bytes) else { return };
        LOG.with(|log| {
            let real: Checkpoint = log.receipts[0].checkpoint.parse().unwrap();
            let is_real = (read.size(), read.root()) == (real.size(), real.root());
            assert!(is_real || !read.is_signed_by(&log.key));
        });
    },
};

pub const RECEIPT: Target = Target {
    name: "receipt",
    seeds: || {
        let both = |it: &Receipt| [serde_json::to_string(it).unwrap(), it.to_tlog_proof()];
        LOG.with(|log| seeds(log.receipts.iter().flat_map(both)))
    },
    run: |bytes| {
        let as_json = json::parse_saved(bytes).ok().and_then(|it| Receipt::deserialize(it).ok());
        let as_tlog_proof = || Receipt::from_tlog_proof(str::from_utf8(bytes).ok()?)?.ok();
        let Some(read) = as_json.or_else(as_tlog_proof) else { return };
        LOG.with(|log| {
            let is_real = |real: &Receipt| (real.id, &real.record) == (read.id, &read.record);
            assert!(log.receipts.iter().any(is_real) || read.check(&log.key).is_err());
        });
    },
};

/// Evidence ids, lease ids, digests and log keys.
pub const NAMES: Target = Target {
    name: "ids",
    seeds: || {
        let (id, key) = LOG.with(|log| (log.receipts[1].id.to_string(), log.key.to_string()));
        seeds([id, key, KEY.into(), LeaseId([7; 16]).to_string(), Digest::of("").to_string()])
    },
    run: |bytes| {
        round_trip::<EvidenceId>(bytes);
        round_trip::<LeaseId>(bytes);
        round_trip::<Digest>(bytes);
        round_trip::<LogVerifier>(bytes);
        if let Some(key) = parsed::<LogKey>(bytes) {
            assert_eq!(key.to_secret_text().parse::<LogKey>().unwrap().verifier(), key.verifier());
        }
    },
};

pub const SEGMENT: Target = Target {
    name: "archive-segment",
    seeds: || LOG.with(|log| seeds([&log.segment])),
    run: |bytes| {
        LOG.with(|log| {
            log.segment_file.write_all_at(bytes, 0).unwrap();
            log.segment_file.set_len(bytes.len() as u64).unwrap();
            // A store keeps only a segment that it could read, so until then it serves again.
            let store =
                log.store.take().unwrap_or_else(|| ArchiveStore::open(&log.archive).unwrap());
            if store.read().unwrap().rows(0..1).is_err() {
                assert_ne!(bytes, log.segment);
                log.store.replace(Some(store));
                return;
            }
            let journal = Journal::new(store, None, Kinds::default().with::<Noted>()).unwrap();
            let verified = journal.verify(std::slice::from_ref(&log.key), None);
            let is_valid = verified.is_ok_and(|it| it.valid);
            assert!(is_valid || bytes != log.segment);
            for real in &log.receipts {
                let proved = journal.prove(real.id).ok();
                assert!(proved.as_ref() == Some(real) || (proved.is_none() && !is_valid));
            }
        });
    },
};

thread_local! {
    static LOG: Log = Log::new();
}

/// A journal of five records, as its receipts and its archive.
struct Log {
    key: LogVerifier,
    receipts: Vec<Receipt>,
    archive: Archive,
    segment: Vec<u8>,
    segment_file: File,
    store: RefCell<Option<ArchiveStore>>,
    _folder: TempDir,
}

impl Log {
    fn new() -> Self {
        let (folder, secret) = (TempDir::new().unwrap(), KEY.parse::<LogKey>().unwrap());
        let (key, kinds) = (secret.verifier(), Kinds::default().with::<Noted>());
        let store = SqliteStore::open(&folder.path().join("journal.db")).unwrap();
        let journal = Journal::new(store, Some(secret), kinds).unwrap().with_clock(context::now);
        let append = |n| journal.write(move |tx| tx.append(&Noted { n })).unwrap();
        let ids: Vec<_> = (0..5).map(append).collect();
        let receipts = ids.into_iter().map(|id| journal.prove(id).unwrap()).collect();
        let archive = Archive::new(folder.path().join("archive").to_str().unwrap()).unwrap();
        journal.archive(&archive, std::slice::from_ref(&key)).unwrap();
        let path = folder.path().join(format!("archive/segments/{:020}.jsonl", 0));
        let (segment, segment_file) = (fs::read(&path).unwrap(), File::create(&path).unwrap());
        let store = RefCell::default();
        Self { key, receipts, archive, segment, segment_file, store, _folder: folder }
    }
}

#[derive(Serialize, Deserialize)]
struct Noted {
    n: u8,
}

impl Event for Noted {
    const KIND: &'static str = "noted";
}
