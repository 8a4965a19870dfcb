//! The names and contents of an archive's objects.

use std::collections::{BTreeSet, HashSet};

use ambitgate_core::Digest;
use serde::Deserialize;

use super::bucket::Bucket;
use crate::head::Head;
use crate::store::Row;
use crate::{Error, Result};

pub(super) const FORMAT_PATH: &str = "format.json";
const VERSION: i64 = 1;

#[derive(Deserialize)]
struct Format {
    ambitgate_archive: i64,
}

pub(super) fn format() -> Vec<u8> {
    format!("{{\"ambitgate_archive\":{VERSION}}}\n").into()
}

/// Records from `start` on. Each segment starts where another ends.
pub(super) fn segment_path(start: u64) -> String {
    format!("segments/{start:020}.jsonl")
}

pub(super) fn checkpoint_path(size: u64) -> String {
    format!("checkpoints/{size:020}.txt")
}

/// Written last: the archive holds the records that its largest head covers.
pub(super) fn head_path(size: u64) -> String {
    format!("heads/{size:020}.json")
}

pub(super) fn blob_path(digest: Digest) -> String {
    format!("blobs/{digest}")
}

/// What an archive holds.
pub(super) struct Contents {
    pub has_format: bool,
    /// The largest head, as stored.
    pub head: Option<Vec<u8>>,
    /// Where each segment starts.
    pub segments: BTreeSet<u64>,
    pub blobs: HashSet<Digest>,
}

impl Contents {
    pub fn of(bucket: &Bucket) -> Result<Self> {
        let format = bucket.get(FORMAT_PATH)?;
        match format.as_deref().map(serde_json::from_slice) {
            None | Some(Ok(Format { ambitgate_archive: VERSION })) => {}
            Some(Ok(Format { ambitgate_archive: found })) => {
                return Err(Error::Format { found, known: VERSION });
            }
            Some(Err(_)) => {
                let name = &bucket.name;
                return Err(Error::Invalid(format!("{name}/{FORMAT_PATH} is not an archive's")));
            }
        }
        let numbered = |folder, extension| -> Result<BTreeSet<u64>> {
            let names = bucket.list(folder)?;
            Ok(names.iter().filter_map(|name| name.strip_suffix(extension)?.parse().ok()).collect())
        };
        // The head first: all that it needs was written before it.
        let head = numbered("heads", ".json")?.pop_last().map(|size| bucket.get(&head_path(size)));
        Ok(Self {
            has_format: format.is_some(),
            head: head.transpose()?.flatten(),
            segments: numbered("segments", ".jsonl")?,
            blobs: bucket.list("blobs")?.iter().filter_map(|name| name.parse().ok()).collect(),
        })
    }

    pub fn head(&self) -> Result<Option<Head>> {
        self.head.as_deref().map(Head::decode).transpose()
    }
}

/// One line for each row: `{"index":N,"hashes":"HEX","record":LEAF}`.
pub(super) fn encode_segment(rows: &[Row]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(rows.iter().map(|row| row.leaf.len() + 192).sum());
    for Row { index, hashes, leaf } in rows {
        let hashes = const_hex::encode(hashes);
        bytes.extend(format!(r#"{{"index":{index},"hashes":"{hashes}","record":"#).as_bytes());
        bytes.extend(leaf);
        bytes.extend(b"}\n");
    }
    bytes
}

/// The rows of a segment, of which there is at least one.
pub(super) fn read_segment(bucket: &Bucket, start: u64) -> Result<Vec<Row>> {
    let path = segment_path(start);
    let damaged = |what: &str| Error::Damaged(format!("{}/{path} {what}", bucket.name));
    let bytes = bucket.get(&path)?.filter(|bytes| !bytes.is_empty());
    let bytes = bytes.ok_or_else(|| damaged("is missing or empty"))?;
    let text = str::from_utf8(&bytes).map_err(|_| damaged("is not UTF-8"))?;
    let row = |(before, line): (usize, &str)| {
        decode_row(start.saturating_add(before as u64), line)
            .ok_or_else(|| damaged(&format!("is altered at line {}", before + 1)))
    };
    text.lines().enumerate().map(row).collect()
}

fn decode_row(index: u64, line: &str) -> Option<Row> {
    let (stated, rest) = line.strip_prefix(r#"{"index":"#)?.split_once(',')?;
    let (hashes, rest) = rest.strip_prefix(r#""hashes":""#)?.split_once('"')?;
    let leaf = rest.strip_prefix(r#","record":"#)?.strip_suffix('}')?;
    let hashes = const_hex::decode(hashes).ok().filter(|_| stated.parse() == Ok(index))?;
    Some(Row { index, hashes, leaf: leaf.into() })
}
