//! Changes made behind the journal's back.

use std::fs;
use std::ops::Range;

use ambitgate_core::Digest;
use ambitgate_journal::{Error, Journal, Kinds, Query, SqliteStore};

use crate::events::{Noted, append, kinds, noted};
use crate::place::{Place, fill};
use crate::suite::pruning::{archive, citing, folder, joined, notes, prune};

const RECORDS: u64 = 13;

/// A closed journal of `RECORDS` records, the last of which cites a blob.
fn filled() -> Place {
    let place = Place::sqlite();
    let journal = place.open();
    fill(&journal, RECORDS - 1);
    journal.put_blob(b"blob", Digest::of("blob")).unwrap();
    append(&journal, Noted { blob: Some(Digest::of("blob")), ..Noted::default() }).unwrap();
    place
}

fn copy_of(original: &Place) -> Place {
    let mut copy = Place::sqlite();
    copy.key = original.key.clone();
    original.edit(&format!("VACUUM INTO '{}'", copy.path().display()));
    copy
}

#[track_caller]
fn assert_caught(original: &Place, sql: &str, fault: &str) -> Place {
    let copy = copy_of(original);
    copy.edit(sql);
    let faults = copy.faults(None);
    assert!(faults.iter().any(|found| found.contains(fault)), "{sql}: {faults:?}");
    copy
}

fn scan(journal: &Journal, range: Range<u64>) -> Result<(), Error> {
    journal.read(|snapshot| snapshot.scan(range, drop, Ok))
}

#[test]
fn editing_removing_or_reordering_any_record_is_caught() {
    let place = filled();
    copy_of(&place).assert_sound();
    let journal = place.open_read_only();
    for range in (0..=RECORDS).flat_map(|start| (0..=RECORDS + 1).map(move |end| start..end)) {
        scan(&journal, range).unwrap();
    }
    for n in 0..RECORDS {
        let edit =
            format!("UPDATE records SET leaf = replace(leaf, '}}}}', ' }}}}') WHERE idx = {n}");
        let edited = assert_caught(&place, &edit, &format!("record {n} does not match its hash"));
        let read = edited.open_read_only().search(&Query::default());
        assert!(matches!(read, Err(Error::Damaged(_))));

        let remove = format!("DELETE FROM records WHERE idx = {n};");
        let removed = assert_caught(&place, &remove, "the head covers 13 records, but 12 exist");
        let read = removed.open_read_only().search(&Query::default());
        assert_eq!(read, Err(Error::Damaged(format!("record {n} is missing"))));
        let close_up = format!("{remove} UPDATE records SET idx = idx - 1 WHERE idx > {n}");
        assert_caught(&place, &close_up, "the head covers 13 records, but 12 exist");

        let other = (n + 1) % RECORDS;
        let swap = format!(
            "UPDATE records SET idx = -1 WHERE idx = {n};
            UPDATE records SET idx = {n} WHERE idx = {other};
            UPDATE records SET idx = {other} WHERE idx = -1"
        );
        let swapped = assert_caught(&place, &swap, "the records are not those that the head signs");
        for range in [0..RECORDS, n..n + 1] {
            assert!(matches!(scan(&swapped.open_read_only(), range), Err(Error::Damaged(_))));
        }
    }
}

#[test]
fn every_other_stored_thing_is_checked() {
    let place = filled();
    let head = |change: &str| format!("UPDATE head SET head = {change}");
    for (sql, fault) in [
        ("UPDATE records SET hashes = substr(hashes, 1, 64) WHERE idx = 7", "hashes at record 7"),
        ("INSERT INTO records SELECT 13, hashes, leaf FROM records WHERE idx = 12", "but 14 exist"),
        ("UPDATE records SET leaf = x'ff' WHERE idx = 1", "record 1 is malformed"),
        ("UPDATE records SET leaf = replace(leaf, 'noted', 'new')", "know records of kind"),
        ("UPDATE records SET leaf = replace(leaf, 'text', 'x')", "not a valid `noted`"),
        (
            "UPDATE records SET leaf = replace(leaf, '\"at\":\"2', '\"at\":\"1') WHERE idx = 4",
            "dated",
        ),
        ("DELETE FROM head", "no signed head"),
        (&head("'{}'"), "the head is malformed"),
        (&head("json_set(head, '$.size', 14)"), "does not match its checkpoint"),
        (&head("json_set(head, '$.at', '2001-01-01T00:00:00Z')"), "the head's time"),
        ("UPDATE state SET value = '1000'", "fails its checksum"),
        ("DELETE FROM state WHERE key = 'balances/account-1'", "account-1` is missing"),
        ("UPDATE blobs SET bytes = x'00'", "does not match its digest"),
        ("DELETE FROM blobs", "cited by record 12, is missing"),
        ("DROP TABLE records", "no such table"),
    ] {
        assert_caught(&place, sql, fault);
    }
    place.forge_row("balances/account-0", "1000");
    place.forge_row("balances/mine", "5");
    let expected = [
        "table row `balances/account-0` differs from what the records give",
        "table row `balances/mine` comes from no record",
    ];
    assert_eq!(place.faults(None), expected);
}

#[test]
fn a_large_blob_is_checked_in_its_file() {
    let (place, bytes) = (Place::sqlite(), vec![1; 2 << 20]);
    let (journal, digest) = (place.open(), Digest::of(&bytes));
    let folder = place.folder.path().join("journal.db-blobs");
    assert!(journal.put_blob(&bytes[1..], digest).is_err());
    fs::write(folder.join(format!("{digest}.interrupted")), "half").unwrap();
    journal.put_blob(&bytes, digest).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    append(&journal, Noted { blob: Some(digest), ..Noted::default() }).unwrap();

    fs::write(folder.join(digest.to_string()), &bytes[1..]).unwrap();
    assert!(place.faults(None)[0].contains("does not match its digest"));
    fs::remove_dir_all(folder).unwrap();
    assert!(place.faults(None)[0].contains("is missing"));
}

#[test]
fn cutting_off_is_caught_against_a_checkpoint() {
    let place = Place::sqlite();
    fill(&place.open(), 5);
    let backup = copy_of(&place);
    fill(&place.open(), 2);
    let checkpoint = place.open().checkpoint().unwrap();
    assert_eq!(place.faults(Some(&backup.open().checkpoint().unwrap())), [""; 0]);

    // An old copy is sound in itself.
    backup.assert_sound();
    assert!(backup.faults(Some(&checkpoint))[0].contains("covers 7 records, but only 5"));
    fill(&backup.open(), 3);
    assert!(backup.faults(Some(&checkpoint))[0].contains("history was rewritten"));

    place.wipe();
    assert!(place.faults(Some(&checkpoint))[0].contains("cut off"));
    let foreign = Place::sqlite().open().checkpoint().unwrap();
    assert!(place.faults(Some(&foreign))[0].contains("not signed by this log's key"));
}

#[test]
fn a_log_rebuilt_without_the_key_is_neither_accepted_nor_continued() {
    let place = Place::sqlite();
    fill(&place.open_with(&place.key.successor().unwrap()), 4);
    let faults = place.faults(None);
    assert!(matches!(&faults[..], [only] if only.starts_with("the head is not signed")));
    assert!(matches!(append(&place.open(), noted("")), Err(Error::Damaged(_))));
}

#[test]
fn a_writer_refuses_an_altered_head_or_one_that_went_back() {
    let place = filled();
    let journal = place.open();
    place.edit("CREATE TABLE old AS SELECT * FROM head");
    append(&journal, noted("")).unwrap();

    let altered = copy_of(&place);
    let subtree = Digest::of("another history");
    altered.edit(&format!("UPDATE head SET head = json_set(head, '$.subtrees[0]', '{subtree}')"));
    assert!(matches!(append(&altered.open(), noted("")), Err(Error::Damaged(_))));

    place.edit("REPLACE INTO head SELECT * FROM old; DELETE FROM records WHERE idx = 13");
    assert!(append(&journal, noted("")).unwrap_err().to_string().contains("would fork"));
    place.wipe();
    fill(&place.open(), 20);
    assert!(append(&journal, noted("")).unwrap_err().to_string().contains("would fork"));
}

#[test]
fn a_damaged_file_is_a_fault_or_an_error_and_never_a_panic_or_another_history() {
    let place = copy_of(&filled());
    let intact = fs::read(place.path()).unwrap();
    let records = place.open_read_only().search(&Query::default()).unwrap();
    let (mut random, mut caught) = (fastrand::Rng::with_seed(4), 0);
    for round in 0..300 {
        let mut bytes = intact.clone();
        if round % 10 == 0 {
            bytes.truncate(random.usize(..bytes.len()));
        } else {
            let used: Vec<_> = (0..3000).map(|_| random.usize(..bytes.len())).collect();
            let at = used.into_iter().find(|&at| bytes[at] != 0).unwrap();
            bytes[at] ^= 1 << random.u8(..8);
        }
        fs::write(place.path(), bytes).unwrap();
        let Ok(store) = SqliteStore::open_read_only(&place.path()) else { continue };
        let journal = Journal::new(store, None, kinds()).unwrap();
        match journal.verify(&[place.key.verifier()], None) {
            Ok(found) if found.valid => {
                assert_eq!(journal.search(&Query::default()).unwrap(), records)
            }
            _ => caught += 1,
        }
    }
    assert!(caught > 200, "{caught}");
}

#[test]
fn a_kind_that_is_not_registered_cannot_be_appended() {
    let place = Place::sqlite();
    let journal = Journal::new(place.store(), Some(place.key.clone()), Kinds::default()).unwrap();
    assert_eq!(append(&journal, noted("")), Err(Error::UnknownKind("noted".into())));
}

#[test]
fn damage_to_what_a_prune_leaves_is_caught() {
    let place = Place::sqlite();
    let journal = place.open();
    let kept = citing(&journal, b"blob");
    fill(&journal, 4);
    notes(&journal, 300);
    archive(&place, &journal);
    prune(&place, &journal, &[kept]).unwrap();
    fill(&journal, 2);
    let run = "key = (SELECT min(key) FROM remnants WHERE key LIKE 'hashes/%')";
    let flip = "bytes = CAST(substr(bytes, 1, length(bytes) - 32) || zeroblob(32) AS BLOB)";
    for (edit, fault) in [
        (format!("DELETE FROM remnants WHERE {run}"), "pruned records from 0 on are missing"),
        (format!("UPDATE remnants SET {flip} WHERE {run}"), "pruned records from 256 on"),
        (
            format!("UPDATE remnants SET {flip} WHERE key LIKE 'hashes/%304'"),
            "not those that the head signs",
        ),
        (format!("UPDATE remnants SET {flip} WHERE key LIKE 'base/%'"), "the base of the prune"),
        ("DELETE FROM remnants WHERE key = 'mark'".into(), "records 1 to 304 are missing"),
        ("DELETE FROM records WHERE idx = 0".into(), "which the prune kept, is missing"),
        ("UPDATE records SET leaf = leaf || ' ' WHERE idx = 0".into(), "record 0 does not match"),
        ("DELETE FROM records WHERE idx = 305".into(), "is marked as pruned"),
        ("DELETE FROM records WHERE idx = 306".into(), "record 306 is missing"),
        ("DELETE FROM blobs".into(), "cited by record 0, is missing"),
        ("DELETE FROM state WHERE key = 'balances/account-1'".into(), "is missing"),
    ] {
        assert_caught(&place, &edit, fault);
    }

    let segment = folder(&place).join(format!("segments/{:020}.jsonl", 0));
    fs::write(&segment, fs::read_to_string(&segment).unwrap().replace("note 2", "note 3")).unwrap();
    let faults = joined(&place).verify(&[place.key.verifier()], None).unwrap().faults;
    assert_eq!(faults[0], "record 3 does not match its hash");
}
