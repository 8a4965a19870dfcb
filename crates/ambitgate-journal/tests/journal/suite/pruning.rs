//! Pruning: what goes, what stays, and what each reader says of it.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use ambitgate_core::{Digest, Time};
use ambitgate_journal::store::{
    Block, IndexUpdate, IndexView, PAGE_BYTES, Term, Transaction, View,
};
use ambitgate_journal::{
    Archive, ArchiveStore, Entry, Error, EvidenceId, JoinedStore, Journal, PruneReport, Query,
    Result, Snapshot, State, Store,
};

use crate::events::{BALANCES, Noted, append, kinds, noted, paid};
use crate::place::{Place, fill, size};

pub fn folder(place: &Place) -> PathBuf {
    place.folder.path().join("archive")
}

fn archive_of(place: &Place) -> Archive {
    Archive::new(folder(place).to_str().unwrap()).unwrap()
}

pub fn archive(place: &Place, journal: &Journal) {
    journal.archive(&archive_of(place), &[journal.key().unwrap().verifier()]).unwrap();
}

/// Prunes all that is archived, but for `kept`.
pub fn prune(place: &Place, journal: &Journal, kept: &[EvidenceId]) -> Result<PruneReport> {
    journal.prune(Time::MAX, &archive_of(place), &|_, _| Ok(kept.iter().copied().collect()))
}

pub fn joined(place: &Place) -> Journal {
    let store = JoinedStore::open(place.store(), &archive_of(place)).unwrap();
    Journal::new(store, None, kinds()).unwrap()
}

/// Appends `count` tagged notes in one commit.
pub fn notes(journal: &Journal, count: u64) {
    let note = |n: u64| Noted { tags: vec![format!("t{}", n % 3), format!("n{n}")], ..noted("") };
    journal
        .write(move |tx| (0..count).try_for_each(|_| tx.append(&note(tx.size())).map(drop)))
        .unwrap();
}

pub fn citing(journal: &Journal, bytes: &[u8]) -> EvidenceId {
    journal.put_blob(bytes, Digest::of(bytes)).unwrap();
    append(journal, Noted { blob: Some(Digest::of(bytes)), ..noted("") }).unwrap()
}

fn all(journal: &Journal) -> Vec<Entry> {
    journal.search(&Query::default()).unwrap()
}

fn stored_rows(place: &Place) -> Vec<u64> {
    let rows = place.store().read().unwrap().rows(0..u64::MAX).unwrap();
    rows.iter().map(|row| row.index).collect()
}

fn has_blob(place: &Place, bytes: &[u8]) -> bool {
    place.store().read().unwrap().has_blob(Digest::of(bytes)).unwrap()
}

#[track_caller]
fn assert_whole_with_archive(place: &Place) {
    place.assert_sound();
    let found = joined(place).verify(&[place.key.verifier()], None).unwrap();
    assert_eq!((found.faults, found.elsewhere), (vec![], None));
}

pub fn only_what_is_old_and_archived_goes_and_each_reader_says_so(place: &Place) {
    let (journal, idle) = (place.open(), place.open());
    fill(&idle, 6);
    let early = journal.checkpoint().unwrap();
    notes(&journal, 600);
    let last_old = all(&journal).pop().unwrap();
    while journal.write(|tx| tx.append(&noted("")).map(|_| tx.now())) == Ok(last_old.at) {}
    archive(place, &journal);
    fill(&journal, 3);
    let before = all(&journal);
    let (gone, kept) = (before[4].id, before[300].id);
    let receipt = journal.prove(gone).unwrap();

    let time = Time::from_micros(last_old.at.micros() + 1);
    let old = before.iter().filter(|entry| entry.at < time).count() as u64;
    let keep = |_: &Snapshot<'_>, tables: &dyn State| {
        assert_eq!(BALANCES.get(tables, "account-0")?, Some(1));
        Ok(BTreeSet::from([kept]))
    };
    let report = journal.prune(time, &archive_of(place), &keep).unwrap();
    let elsewhere = report.elsewhere.clone().unwrap();
    assert_eq!((report.removed_records, report.unarchived_records), (old - 1, 0));
    assert_eq!((elsewhere.records, elsewhere.until), (old, last_old.at));
    assert_eq!(stored_rows(place), Vec::from_iter([300].into_iter().chain(old..size(&journal))));
    assert_eq!(
        all(&journal).last().map(|entry| (entry.id, &*entry.kind)),
        report.id.zip(Some("pruned"))
    );

    let pruned = Err(Error::Pruned(elsewhere.clone()));
    let entry = |id| journal.read(|snapshot| snapshot.entry(id));
    assert_eq!(entry(gone).map(drop), pruned);
    assert_eq!(entry("4-0000000000000000".parse().unwrap()), Ok(None));
    assert_eq!(entry(kept), Ok(Some(before[300].clone())));
    assert_eq!(journal.prove(gone).map(drop), pruned);
    assert_eq!(journal.read(|snapshot| snapshot.entries(300..301)).map(drop), pruned);
    assert_eq!(journal.read(|snapshot| snapshot.first_pages(0..9, 1)).map(drop), pruned);
    for query in [
        Query { since: Some(last_old.at), ..Query::default() },
        Query { until: Some(last_old.at), ..Query::default() },
        Query { after: Some(old - 2), ..Query::default() },
        Query { before: Some(old - 1), ..Query::default() },
    ] {
        assert_eq!(journal.search(&query).map(drop), pruned, "{query:?}");
    }
    let from_border = journal.search(&Query { after: Some(old - 1), ..Query::default() });
    assert_eq!(from_border.unwrap(), all(&journal));
    assert!(all(&journal).starts_with(&before[old as usize..]));

    let key = place.key.verifier();
    receipt.check(&key).unwrap();
    journal.prove(kept).unwrap().check(&key).unwrap();
    assert_eq!(joined(place).prove(gone).unwrap().check(&key), Ok(before[4].clone()));
    assert!(all(&joined(place)).starts_with(&before));
    let found = journal.verify(&[key], Some(&early)).unwrap();
    assert_eq!((found.faults, found.elsewhere), (vec![], Some(elsewhere)));

    // The last record that this writer saw is gone.
    append(&idle, paid("account-0", -2)).unwrap();
    let report = prune(place, &journal, &[]).unwrap();
    assert_eq!((report.unarchived_records, stored_rows(place).len()), (5, 6));
    assert_whole_with_archive(place);
}

pub fn an_archive_that_does_not_hold_a_record_or_a_blob_lets_nothing_go(place: &Place) {
    let journal = place.open();
    citing(&journal, b"blob");
    fill(&journal, 9);
    let refused = |why: &str| {
        let error = prune(place, &journal, &[]).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
        assert_eq!(stored_rows(place), Vec::from_iter(0..10));
        assert!(has_blob(place, b"blob") && journal.elsewhere() == Ok(None));
    };
    refused("is not a folder");
    let stranger = Place::sqlite();
    fill(&stranger.open(), 10);
    archive(place, &stranger.open());
    refused("another log");
    fs::remove_dir_all(folder(place)).unwrap();
    archive(place, &journal);

    let (segment, head) = (format!("segments/{:020}.jsonl", 0), format!("heads/{:020}.json", 10));
    let blob = format!("blobs/{}", Digest::of("blob"));
    type Edit = fn(&str) -> Option<String>;
    let edits: [(&str, Edit, &str); 8] = [
        (&segment, |_| None, "does not hold record 0"),
        (&segment, |text| Some(text.replace("note 8", "note 9")), "record 9: its copy differs"),
        (&segment, |text| Some(text.replacen(r#""hashes":""#, r#""hashes":"00"#, 1)), "record 0"),
        (
            &segment,
            |text| Some(text.lines().take(9).flat_map(|it| [it, "\n"]).collect()),
            "record 9",
        ),
        (&blob, |_| None, "does not hold blob"),
        (&blob, |_| Some("bleb".into()), "does not match its digest"),
        (&head, |_| None, "has no head"),
        (&head, |text| Some(text.replace("— ambitgate", "— other")), "a signed head"),
    ];
    for (name, edit, why) in edits {
        let path = folder(place).join(name);
        let text = fs::read_to_string(&path).unwrap();
        edit(&text).map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        refused(why);
        fs::write(path, text).unwrap();
    }
    let report = prune(place, &journal, &[]).unwrap();
    assert_eq!((report.removed_records, report.removed_blobs), (10, 1));

    let fresh = Archive::new(place.folder.path().join("fresh").to_str().unwrap()).unwrap();
    let error = journal.archive(&fresh, &[place.key.verifier()]).unwrap_err().to_string();
    assert!(error.contains("start it as a copy"), "{error}");

    fill(&journal, 3);
    archive(place, &journal);
    let moved = place.folder.path().join("moved");
    fs::rename(folder(place), &moved).unwrap();
    let copy = Archive::new(moved.to_str().unwrap()).unwrap();
    let prune_by_copy = || journal.prune(Time::MAX, &copy, &|_, _| Ok(BTreeSet::new()));
    for (name, edit, _) in [edits[0], edits[1], edits[3], edits[4], edits[5]] {
        let path = moved.join(name);
        let text = fs::read_to_string(&path).unwrap();
        edit(&text).map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        assert!(prune_by_copy().unwrap_err().to_string().contains("does not hold"), "{name}");
        fs::write(path, text).unwrap();
    }
    assert_eq!(prune_by_copy().unwrap().removed_records, 4);
}

pub fn a_blob_goes_only_when_nothing_that_stays_cites_it(place: &Place) {
    let (journal, other) = (place.open(), place.open());
    let large = vec![7; 3 << 20];
    citing(&other, &large);
    let kept = citing(&journal, b"of a kept record");
    citing(&journal, b"cited again");
    citing(&journal, b"cited during the prune");
    journal.put_blob(b"never cited", Digest::of("never cited")).unwrap();
    archive(place, &journal);
    journal.put_blob(b"not archived", Digest::of("not archived")).unwrap();
    citing(&journal, b"cited again");
    let keep = |_: &Snapshot<'_>, _: &dyn State| {
        citing(&other, b"cited during the prune");
        Ok(BTreeSet::from([kept]))
    };
    assert_eq!(journal.prune(Time::MAX, &archive_of(place), &keep).unwrap().removed_blobs, 2);
    for stays in ["of a kept record", "cited again", "cited during the prune", "not archived"] {
        assert!(has_blob(place, stays.as_bytes()), "{stays}");
    }
    let file = place.folder.path().join(format!("journal.db-blobs/{}", Digest::of(&large)));
    assert!(!has_blob(place, &large) && !file.exists());
    assert_whole_with_archive(place);

    // That writer had seen the blob in the store.
    let cites_it = Noted { blob: Some(Digest::of(&large)), ..noted("") };
    assert_eq!(append(&other, cites_it), Err(Error::NoSuchBlob(Digest::of(&large))));
    citing(&other, &large);
    assert_whole_with_archive(place);
    archive(place, &journal);
    assert_eq!(prune(place, &journal, &[]).unwrap().removed_blobs, 5);
    assert_whole_with_archive(place);
}

/// A store that stops changing after some number of writes, as that of a killed process does.
struct Dying(Box<dyn Store>, AtomicUsize);

impl Dying {
    fn spend(&self) -> Result<()> {
        let left = self.1.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        left.map(drop).map_err(|_| Error::Unavailable("killed".into()))
    }
}

impl Store for Dying {
    fn read(&self) -> Result<Box<dyn View + '_>> {
        self.0.read()
    }

    fn write(&self) -> Result<Box<dyn Transaction + '_>> {
        self.spend().and_then(|()| self.0.write())
    }

    fn index(&self) -> Result<Option<Box<dyn IndexView + '_>>> {
        self.0.index()
    }

    fn update_index(&self, update: &IndexUpdate) -> Result<()> {
        self.spend().and_then(|()| self.0.update_index(update))
    }

    fn trim_index(&self, terms: &[Term], start: u64) -> Result<()> {
        self.spend().and_then(|()| self.0.trim_index(terms, start))
    }

    fn require_prunable(&self) -> Result<()> {
        self.0.require_prunable()
    }
}

pub fn a_prune_that_is_cut_short_anywhere_is_finished_by_the_next(place: &Place) {
    let journal = place.open();
    for writes in 0.. {
        // Enough for two pages.
        append(&journal, noted(&"x".repeat(PAGE_BYTES))).unwrap();
        fill(&journal, 1);
        let kept = citing(&journal, format!("blob {writes}").as_bytes());
        archive(place, &journal);
        let (store, archived) = (Dying(place.store(), writes.into()), size(&journal));
        let dying = Journal::new(store, Some(place.key.clone()), kinds()).unwrap();
        let first = prune(place, &dying, &[kept]);
        place.assert_sound();

        if first.is_err() && journal.elsewhere().unwrap().is_some_and(|it| it.records == archived) {
            // What was in the archive then may not be there now.
            let (rows, aside) = (stored_rows(place), place.folder.path().join("aside"));
            fs::rename(folder(place).join("segments"), &aside).unwrap();
            assert!(prune(place, &journal, &[kept]).is_err() && stored_rows(place) == rows);
            fs::rename(aside, folder(place).join("segments")).unwrap();
        }
        prune(place, &journal, &[kept]).unwrap();
        assert_eq!(stored_rows(place), [kept.index(), archived]);
        if first.is_ok() {
            assert!(writes >= 6, "{writes}");
            break;
        }
    }
    assert_whole_with_archive(place);
    let (store, mut remnants) = (place.store(), vec![String::new()]);
    while let Some((key, _)) =
        store.read().unwrap().remnant_from(&format!("{}!", remnants.last().unwrap())).unwrap()
    {
        remnants.push(key);
    }
    assert_eq!(remnants.iter().filter(|key| key.starts_with("base/")).count(), 1, "{remnants:?}");
}

pub fn searches_and_counts_cover_exactly_what_is_left(place: &Place) {
    let (journal, mut random) = (place.open(), fastrand::Rng::with_seed(22));
    for round in 0..6 {
        notes(&journal, random.u64(1..700));
        archive(place, &journal);
        if random.bool() {
            journal.catch_up().unwrap();
        }
        notes(&journal, random.u64(1..200));
        journal.catch_up().unwrap();
        prune(place, &journal, &[]).unwrap();
        if round == 3 {
            assert_eq!(journal.reindex().unwrap(), all(&journal).len() as u64);
        }

        let left = all(&journal);
        let tagged = |tag: &str| {
            let has = |entry: &&Entry| entry.body().contains(&format!("\"{tag}\""));
            left.iter().filter(has).cloned().collect::<Vec<_>>()
        };
        let counts = journal.top_terms("tag", usize::MAX).unwrap();
        let notes_left = left.iter().filter(|entry| entry.kind == "noted").count() as u64;
        assert_eq!(counts.iter().map(|it| it.1).sum::<u64>(), 2 * notes_left);
        assert!(counts.iter().all(|(tag, count)| tagged(tag).len() as u64 == *count && *count > 0));
        for tag in ["t0", "t1", "n0"] {
            let query = Query { terms: vec![("tag".into(), tag.into())], ..Query::default() };
            assert_eq!(journal.search(&query).unwrap(), tagged(tag));
            assert_eq!(journal.count_each(&[query.terms]).unwrap(), [tagged(tag).len() as u64]);
        }
        let (store, start) = (place.store(), left[0].id.index());
        let index = store.index().unwrap().unwrap();
        let is_left = |_, block: Block| {
            assert!(block.count() > 0 && block.since(start) == block);
            Ok(())
        };
        index.each_block(&mut { is_left }).unwrap();
        drop(index);
        place.assert_sound();
    }
}

pub fn writers_archivers_and_pruners_at_once_lose_nothing(place: &Place) {
    let (over, prunes) = (AtomicBool::new(false), AtomicUsize::new(0));
    fill(&place.open(), 1);
    archive(place, &place.open());
    let write = |writer: u8| {
        let (journal, mut ids) = (place.open(), Vec::new());
        for n in (0_u8..4).cycle().take_while(|_| !over.load(Relaxed)) {
            journal.put_blob(&[writer, n], Digest::of([writer, n])).unwrap();
            let note = Noted { blob: Some(Digest::of([writer, n])), ..noted("") };
            match append(&journal, note) {
                Err(Error::NoSuchBlob(_)) => {}
                id => ids.extend([id.unwrap(), append(&journal, paid("all", 1)).unwrap()]),
            }
        }
        ids
    };
    let keep_pruning = || {
        let journal = place.open();
        while prunes.load(Relaxed) < 12 {
            archive(place, &journal);
            match prune(place, &journal, &[]) {
                Ok(report) => _ = prunes.fetch_add(report.id.iter().count(), Relaxed),
                Err(error) => assert!(error.to_string().contains("another prune"), "{error}"),
            }
            place.assert_sound();
        }
    };
    let ids = thread::scope(|scope| {
        let writers = [0, 1].map(|writer| scope.spawn(move || write(writer)));
        let pruned = [(); 2].map(|()| scope.spawn(keep_pruning)).map(|pruner| pruner.join());
        over.store(true, Relaxed);
        assert!(pruned.iter().all(Result::is_ok));
        writers.map(|writer| writer.join().unwrap()).concat()
    });
    assert_whole_with_archive(place);
    let recorded: BTreeSet<_> = all(&joined(place)).iter().map(|entry| entry.id).collect();
    assert!(ids.iter().all(|id| recorded.contains(id)));
    let paid = place.open().read(|state| BALANCES.get(state, "all")).unwrap();
    assert_eq!(paid, Some(ids.len() as i64 / 2));
}

pub fn a_pruned_journal_is_copied_as_it_is(place: &Place) {
    let source = Place::sqlite();
    let journal = source.open();
    fill(&journal, 7);
    let kept = citing(&journal, b"blob");
    archive(&source, &journal);
    let next = source.key.successor().unwrap();
    journal.rotate_key(next.clone()).unwrap();
    // The archive's head is signed by the retired key.
    let elsewhere = prune(&source, &journal, &[kept]).unwrap().elsewhere;
    let keys = [next.verifier()];

    journal.copy_to(&place.store(), &keys).unwrap();
    let moved = place.open_with(&next);
    append(&moved, paid("account-0", -8)).unwrap();
    let found = moved.verify(&keys, None).unwrap();
    assert_eq!((found.faults, found.elsewhere), (vec![], elsewhere));
}

pub fn a_restore_leaves_out_what_the_latest_prune_removed(place: &Place) {
    let mut source = Place::sqlite();
    source.key = place.key.clone();
    let (journal, keys) = (source.open(), [place.key.verifier()]);
    citing(&journal, b"gone");
    let kept = citing(&journal, b"kept");
    for _ in 0..2 {
        fill(&journal, 4);
        notes(&journal, 300);
        archive(&source, &journal);
        prune(&source, &journal, &[kept]).unwrap();
    }
    citing(&journal, b"later");
    archive(&source, &journal);
    let archived = ArchiveStore::open(&archive_of(&source)).unwrap();
    let archived = Journal::new(archived, None, kinds()).unwrap();

    let restored = archived.restore_to(&place.store(), &keys, &|_, _| Ok([kept].into())).unwrap();
    assert_eq!(restored.elsewhere, journal.elsewhere().unwrap());
    assert_eq!(stored_rows(place), stored_rows(&source));
    assert!(!has_blob(place, b"gone") && has_blob(place, b"kept") && has_blob(place, b"later"));
    place.assert_sound();
    assert_eq!(prune(&source, &place.open(), &[]).unwrap().removed_records, 3);
    place.assert_sound();

    // A version that keeps other records cannot make the same prune, and restores them all.
    let mut whole = Place::sqlite();
    whole.key = place.key.clone();
    archived.restore_to(&whole.store(), &keys, &|_, _| Ok([].into())).unwrap();
    assert_eq!(all(&whole.open()), all(&archived));
    assert_eq!(prune(&source, &whole.open(), &[]).unwrap().removed_records, size(&archived));
    whole.assert_sound();
}
