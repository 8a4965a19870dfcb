//! What a prune leaves in place of the records: its own record, a mark, and a base.

use std::collections::{BTreeMap, BTreeSet};

use ambitgate_core::{Digest, Time};
use serde::{Deserialize, Serialize};

use crate::store::{Removal, View};
use crate::{Elsewhere, Entry, Error, Event, EvidenceId, Result, State, Table, Tables};

/// One row: the record of the latest prune.
const LATEST: Table<EvidenceId> = Table::new("journal.pruned");
const ROW: &str = "latest";

/// The key of the [`Mark`] among the remnants.
pub(crate) const MARK: &str = "mark";
const PART_BYTES: usize = 1 << 20;

/// The oldest records left the store, once an archive was shown to hold them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pruned {
    /// All that are now elsewhere, counting those of earlier prunes.
    #[serde(flatten)]
    pub elsewhere: Elsewhere,
    /// The digest of the base: the tables as those records left them, and which of them stay.
    pub base_sha256: Digest,
    /// The blobs that went with them.
    pub removed_blobs: BTreeSet<Digest>,
}

impl Event for Pruned {
    const KIND: &'static str = "pruned";
    const CHANGES_STATE: bool = true;

    fn apply(&self, id: EvidenceId, _: Time, tables: &mut dyn Tables) -> Result<()> {
        LATEST.put(tables, ROW, &id)
    }
}

/// It changes in each commit that may remove a blob.
pub(crate) fn latest(state: &dyn State) -> Result<Option<EvidenceId>> {
    LATEST.get(state, ROW)
}

/// Says that this store is pruned. It is no table's row, because a whole copy of the log has the same
/// tables, and because a role that may write rows must not be able to hide records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// The [`Pruned`] record in force.
    pub record: EvidenceId,
    /// The rows before this one are deleted, unless they stay. The rest follow in small commits.
    pub swept: u64,
}

impl Mark {
    pub fn of(view: &dyn View) -> Result<Option<Self>> {
        let malformed = |_| Error::Damaged("the mark of the last prune is malformed".into());
        remnant(view, MARK)?
            .map(|json| serde_json::from_slice(&json).map_err(malformed))
            .transpose()
    }

    pub fn store(self, removal: &mut Removal) -> Result<()> {
        removal.remnants.insert(MARK.into(), encode(&self)?);
        Ok(())
    }
}

/// Where the pruned part of a store ends.
#[derive(Debug, Clone)]
pub(crate) struct Border {
    pub mark: Mark,
    pub pruned: Pruned,
}

impl Border {
    pub fn of(view: &dyn View) -> Result<Option<Self>> {
        let Some(mark) = Mark::of(view)? else { return Ok(None) };
        let (id, index) = (mark.record, mark.record.index());
        let entry = view.rows(index..index + 1)?.pop().map(Entry::from_row).transpose()?;
        let pruned = entry.filter(|entry| entry.id == id).map(|entry| entry.event::<Pruned>());
        match pruned.transpose()?.flatten() {
            Some(pruned) if (mark.swept..=index).contains(&pruned.elsewhere.records) => {
                Ok(Some(Self { mark, pruned }))
            }
            _ => Err(Error::Damaged(format!(
                "it is marked as pruned by {id}, which does not say so"
            ))),
        }
    }

    /// The first record that is not pruned.
    pub fn start(&self) -> u64 {
        self.pruned.elsewhere.records
    }

    pub fn base(&self, view: &dyn View) -> Result<Base> {
        let (digest, mut json) = (self.pruned.base_sha256, Vec::new());
        while let Some(part) = remnant(view, &part_key(digest, json.len()))?
            && !part.is_empty()
        {
            json.extend(part);
        }
        let base = (Digest::of(&json) == digest).then(|| serde_json::from_slice(&json).ok());
        base.flatten().ok_or_else(|| {
            let id = self.mark.record;
            Error::Damaged(format!("the base of the prune {id} is missing or altered"))
        })
    }
}

/// What the records that are left build on.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Base {
    /// The pruned records that stay in the store, because the tables name them.
    pub kept: BTreeSet<EvidenceId>,
    pub tables: BTreeMap<String, String>,
}

impl Base {
    /// Its digest, and its parts, each of which is small enough for a commit of its own.
    pub fn parts(&self) -> Result<(Digest, Vec<Removal>)> {
        let json = encode(self)?;
        let digest = Digest::of(&json);
        let part = |(n, bytes): (usize, &[u8])| Removal {
            remnants: [(part_key(digest, n * PART_BYTES), bytes.into())].into(),
            ..Removal::default()
        };
        Ok((digest, json.chunks(PART_BYTES).enumerate().map(part).collect()))
    }

    /// Discards every base but this one: the last prune's, and those of any that were killed.
    pub fn discard_others(digest: Digest, removal: &mut Removal) {
        // `0` follows `/`.
        removal.discarded.push("base/".into()..format!("base/{digest}/"));
        removal.discarded.push(format!("base/{digest}0").."base0".into());
    }
}

fn part_key(digest: Digest, offset: usize) -> String {
    format!("base/{digest}/{offset:020}")
}

fn remnant(view: &dyn View, key: &str) -> Result<Option<Vec<u8>>> {
    Ok(view.remnant_from(key)?.filter(|(found, _)| found == key).map(|(_, bytes)| bytes))
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::Invalid(error.to_string()))
}
