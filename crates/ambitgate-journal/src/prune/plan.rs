//! Finding what a prune may remove. Each record and blob of it is read back from the archive.

use std::collections::BTreeSet;
use std::ops::Range;

use ambitgate_core::{Digest, Time};

use super::Keep;
use crate::pruned::{Base, Mark};
use crate::rotation::retired_keys;
use crate::store::{Row, View};
use crate::tree::{Frontier, leaf_hash};
use crate::{
    ArchiveStore, Elsewhere, Entry, Error, Journal, Kinds, MemoryTables, Result, Snapshot, blobs,
    scan,
};

/// Decisions wait while blobs are deleted, so the rest are left for the next prune.
const MAX_BLOB_BYTES: usize = 1 << 30;

pub(super) struct Plan {
    /// As it was found.
    pub mark: Option<Mark>,
    /// What is pruned once the plan is carried out.
    pub elsewhere: Option<Elsewhere>,
    /// The positions of the pruned records that stay.
    pub kept: BTreeSet<u64>,
    /// `None` if the border stays where it is.
    pub advance: Option<Advance>,
    pub unarchived: u64,
}

pub(super) struct Advance {
    pub base: Base,
    /// Those that no record before `read_to` cites, apart from the ones that go.
    pub blobs: BTreeSet<Digest>,
    pub read_to: u64,
}

impl Plan {
    pub fn new(
        journal: &Journal,
        snapshot: &Snapshot<'_>,
        archive: &ArchiveStore,
        before: Time,
        keep: Keep<'_>,
    ) -> Result<Self> {
        let (view, kinds) = (&*snapshot.view, &journal.kinds);
        let archived = archive.head_within(snapshot.size(), view).map_err(unproven)?;
        // Whoever can write to the store, but lacks the key, must have no say in what goes.
        let mut keys = retired_keys(snapshot)?;
        if let Some(head) = &snapshot.head {
            keys.push(journal.writer()?.keys.signer_of(head)?.verifier());
        }
        archived.require_signer(&keys).map_err(|error| lacks(archive, "a signed head", error))?;

        let (start, old_enough) = (snapshot.start()?, snapshot.index_at(before)?);
        let end = old_enough.min(archived.size).max(start);
        let (mut base, mut elsewhere) = (snapshot.base()?, snapshot.elsewhere()?);
        let mut blobs = BTreeSet::new();
        if start < end {
            if elsewhere.as_ref().is_some_and(|it| it.archive != archive.location()) {
                require_pruned(kinds, view, archive, start)?;
            }
            let mut tables = MemoryTables(base.tables);
            let until = fold(kinds, snapshot, archive, start..end, &mut tables, &mut blobs)?;
            base = Base { kept: keep(snapshot, &tables)?, tables: tables.0 };
            elsewhere = Some(Elsewhere { records: end, until, archive: archive.location().into() });
        }
        // Those that an earlier prune kept, or did not get to.
        let kept: BTreeSet<u64> = base.kept.iter().map(|id| id.index()).collect();
        for page in scan::pages(view, 0..start) {
            for row in page?.into_iter().filter(|row| !kept.contains(&row.index)) {
                require_archived(archive, &row)?;
                blobs.extend(kinds.blobs(&Entry::from_row(row)?)?);
            }
        }

        let mut advance = None;
        if start < end {
            // An archived one that no record ever cited goes too, such as a refused release's.
            blobs.extend(archive.blobs()?);
            let stored: BTreeSet<_> = view.blobs()?.into_iter().collect();
            let mut blobs = &(&blobs & &stored) - &base.blobs(kinds, snapshot)?;
            spare_cited(kinds, view, end..snapshot.size(), &mut blobs)?;
            let blobs = first_archived(archive, blobs)?;
            advance = Some(Advance { base, blobs, read_to: snapshot.size() });
        }
        let mark = snapshot.border()?.map(|border| border.mark);
        Ok(Self { mark, elsewhere, kept, advance, unarchived: old_enough.saturating_sub(end) })
    }
}

impl Base {
    /// The blobs that its kept records cite.
    pub(super) fn blobs(&self, kinds: &Kinds, snapshot: &Snapshot<'_>) -> Result<BTreeSet<Digest>> {
        let mut blobs = BTreeSet::new();
        for &id in &self.kept {
            let entry = snapshot.entry(id)?.ok_or_else(|| Error::NoSuchRecord(id.to_string()))?;
            blobs.extend(kinds.blobs(&entry)?);
        }
        Ok(blobs)
    }
}

/// Applies the records in `range` to `tables`, and compares each with the archive's. Returns the
/// time of the last.
fn fold(
    kinds: &Kinds,
    snapshot: &Snapshot<'_>,
    archive: &ArchiveStore,
    range: Range<u64>,
    tables: &mut MemoryTables,
    cited: &mut BTreeSet<Digest>,
) -> Result<Time> {
    let (mut tree, mut last) =
        (Frontier::default().grown_to(range.start, &*snapshot.view)?, Time::MIN);
    let with_blobs = |entry: Entry| (kinds.blobs(&entry), entry);
    snapshot.scan(range, with_blobs, |(blobs, entry)| {
        let (index, hashes) = (entry.id.index(), tree.push(entry.hash));
        require_archived(archive, &Row { index, hashes, leaf: entry.bytes().into() })?;
        cited.extend(blobs?);
        last = entry.at;
        kinds.apply(&entry, tables)
    })?;
    Ok(last)
}

/// A prune says that its archive has all that was ever pruned, so a new one is read from the start.
fn require_pruned(
    kinds: &Kinds,
    view: &dyn View,
    archive: &ArchiveStore,
    start: u64,
) -> Result<()> {
    let lacks = |error| lacks(archive, "what was pruned before", error);
    let (mut tree, mut cited) = (Frontier::default(), BTreeSet::new());
    for page in scan::pages(&archive, 0..start) {
        for row in page.map_err(lacks)? {
            tree.push(leaf_hash(&row.leaf));
            cited.extend(kinds.blobs(&Entry::from_row(row).map_err(lacks)?)?);
        }
    }
    if tree != Frontier::default().grown_to(start, view)? {
        return Err(lacks(Error::Damaged("its records differ, or some are missing".into())));
    }
    cited.into_iter().try_for_each(|digest| archived_size(archive, digest).map(drop))
}

/// Takes out of `blobs` those that a record in `range` cites. It stops when none is left.
pub(super) fn spare_cited(
    kinds: &Kinds,
    view: &dyn View,
    range: Range<u64>,
    blobs: &mut BTreeSet<Digest>,
) -> Result<()> {
    let mut pages = scan::pages(view, range);
    while !blobs.is_empty()
        && let Some(page) = pages.next()
    {
        for row in page? {
            kinds.blobs(&Entry::from_row(row)?)?.iter().for_each(|digest| _ = blobs.remove(digest));
        }
    }
    Ok(())
}

fn require_archived(archive: &ArchiveStore, row: &Row) -> Result<()> {
    let lacks = |error| lacks(archive, &format!("record {}", row.index), error);
    match archive.rows(row.index..row.index + 1).map_err(lacks)?.first() {
        Some(found) if found == row => Ok(()),
        Some(_) => Err(lacks(Error::Damaged("its copy differs".into()))),
        None => Err(lacks(Error::Damaged("it is missing".into()))),
    }
}

/// As many of `blobs` as one commit removes. Each is read back from the archive.
fn first_archived(archive: &ArchiveStore, blobs: BTreeSet<Digest>) -> Result<BTreeSet<Digest>> {
    let (mut taken, mut bytes) = (BTreeSet::new(), 0);
    for digest in blobs {
        if bytes >= MAX_BLOB_BYTES {
            break;
        }
        bytes += archived_size(archive, digest)?;
        taken.insert(digest);
    }
    Ok(taken)
}

/// Fails unless the archive has the blob, whole.
fn archived_size(archive: &ArchiveStore, digest: Digest) -> Result<usize> {
    let (lacks, mut bytes) = (|error| lacks(archive, &format!("blob {digest}"), error), 0);
    match blobs::read_checked(&archive, digest, |part| bytes += part.len()).map_err(lacks)? {
        true => Ok(bytes),
        false => Err(lacks(Error::Damaged("it is missing".into()))),
    }
}

/// Damage to the archive is not the journal's.
fn lacks(archive: &ArchiveStore, what: &str, error: Error) -> Error {
    let Error::Damaged(why) = error else { return error };
    unproven(Error::Unproven(format!(
        "the archive at {} does not hold {what}: {why}",
        archive.name()
    )))
}

fn unproven(error: Error) -> Error {
    let Error::Unproven(why) = error else { return error };
    Error::Unproven(format!("nothing was pruned: {why}"))
}
