//! Making a log's latest prune again while it is restored, so that it fits where it was.

use std::collections::BTreeSet;
use std::convert::identity;

use ambitgate_core::Digest;

use super::Keep;
use super::sweep::keep_hashes;
use crate::pruned::{self, Base, Mark};
use crate::store::{Batch, Removal, Row};
use crate::tree::Frontier;
use crate::{Elsewhere, Entry, Error, Kinds, MemoryTables, Pruned, Result, Snapshot, State};

pub(crate) struct Repeat {
    pub elsewhere: Elsewhere,
    /// Those that the records which stay cite.
    pub blobs: BTreeSet<Digest>,
    /// The base and the mark.
    pub remnants: Vec<Removal>,
    kept: BTreeSet<u64>,
    /// Of the pruned records that have been given to [`thin`](Self::thin).
    tree: Frontier,
}

impl Repeat {
    /// The latest prune of a `whole` log, which gives these `tables`. `None` if it has had none, or
    /// if its records do not give the base that the prune states.
    pub fn of(
        kinds: &Kinds,
        whole: &Snapshot<'_>,
        tables: &dyn State,
        keep: Keep<'_>,
    ) -> Result<Option<Self>> {
        let Some(record) = pruned::latest(tables)? else { return Ok(None) };
        let pruned = whole.entry(record)?.map(|entry| entry.event::<Pruned>()).transpose()?;
        let pruned = pruned.flatten().filter(|it| it.elsewhere.records <= record.index());
        let Some(Pruned { elsewhere, base_sha256, .. }) = pruned else { return Ok(None) };

        let (start, mut tables) = (elsewhere.records, MemoryTables::default());
        whole.scan(0..start, identity, |entry| kinds.apply(&entry, &mut tables))?;
        let base = Base { kept: keep(whole, &tables)?, tables: tables.0 };
        let (digest, mut remnants) = base.parts()?;
        if digest != base_sha256 {
            return Ok(None);
        }
        let mut marked = Removal::default();
        Mark { record, swept: start }.store(&mut marked)?;
        remnants.push(marked);

        let mut blobs = base.blobs(kinds, whole)?;
        whole.scan(
            start..whole.size(),
            |entry: Entry| kinds.blobs(&entry),
            |cited| {
                blobs.extend(cited?);
                Ok::<_, Error>(())
            },
        )?;
        let kept = base.kept.iter().map(|id| id.index()).collect();
        Ok(Some(Self { elsewhere, blobs, remnants, kept, tree: Frontier::default() }))
    }

    /// What to store of the next page of the whole log.
    pub fn thin(&mut self, mut rows: Vec<Row>) -> Result<Batch> {
        let (start, mut removal) = (self.elsewhere.records, Removal::default());
        let pruned = &rows[..rows.partition_point(|row| row.index < start)];
        keep_hashes(&mut self.tree, pruned, &mut removal)?;
        rows.retain(|row| row.index >= start || self.kept.contains(&row.index));
        Ok(Batch { rows, removal: Some(removal), ..Batch::default() })
    }
}
