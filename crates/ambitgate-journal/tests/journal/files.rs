//! The embedded store's files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;

use ambitgate_journal::{Error, Journal, Query, SqliteStore};

use crate::events::{BALANCES, append, kinds, noted, paid};
use crate::place::{Place, fill, size};

fn paid_records(journal: &Journal) -> usize {
    let query = Query { terms: vec![("kind".into(), "paid".into())], ..Query::default() };
    journal.search(&query).unwrap().len()
}

#[test]
fn files_are_private() {
    let place = Place::sqlite();
    let journal = place.open();
    fill(&journal, 1);
    journal.catch_up().unwrap();
    let files = fs::read_dir(place.folder.path()).unwrap();
    let modes = files.map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 8]);
}

#[test]
fn short_lived_writers_keep_the_write_ahead_log_short() {
    let place = Place::sqlite();
    let wal = || fs::metadata(place.folder.path().join("journal.db-wal")).unwrap().len();
    for _ in 0..100 {
        append(&place.open(), noted(&"x".repeat(3000))).unwrap();
        assert!(wal() < 500_000, "{}", wal());
    }
    fill(&place.open(), 100);
    assert_eq!(wal(), 0);
    assert_eq!(size(&place.open()), 200);
}

#[test]
fn other_files_are_refused_and_left_alone() {
    let place = Place::sqlite();
    let refusal = || SqliteStore::open(&place.path()).err().unwrap();
    assert!(matches!(SqliteStore::open_read_only(&place.path()), Err(Error::Unavailable(_))));
    assert!(!place.path().exists());

    place.edit("CREATE TABLE theirs (x)");
    let before = fs::read(place.path()).unwrap();
    assert!(refusal().to_string().contains("journal.db: it is not a journal's database"));
    assert!(fs::read(place.path()).unwrap() == before);

    fs::write(place.path(), "notes ".repeat(999)).unwrap();
    assert!(matches!(refusal(), Error::Damaged(_)));
    assert_eq!(place.faults(None).len(), 1);

    fs::remove_file(place.path()).unwrap();
    fill(&place.open(), 1);
    place.edit("PRAGMA user_version = 3");
    assert_eq!(refusal(), Error::Format { found: 3, known: 2 });
}

#[test]
fn a_deleted_file_takes_no_more_records() {
    let place = Place::sqlite();
    let journal = place.open();
    fill(&journal, 1);
    fs::remove_file(place.path()).unwrap();
    assert!(append(&journal, noted("")).unwrap_err().to_string().contains("deleted or replaced"));
}

#[test]
fn commits_lost_from_the_write_ahead_log_are_missed() {
    let accidents: [fn(&mut Vec<u8>); 3] =
        [Vec::clear, |wal| wal.truncate(wal.len() - 1), |wal| *wal.last_mut().unwrap() ^= 1];
    for accident in accidents {
        let place = Place::sqlite();
        fill(&place.open(), 100);
        fill(&place.open(), 2);
        let path = place.folder.path().join("journal.db-wal");
        let mut wal = fs::read(&path).unwrap();
        accident(&mut wal);
        fs::write(path, wal).unwrap();

        assert!(place.faults(None)[0].contains("has had 102"));
        assert!(matches!(append(&place.open(), noted("")), Err(Error::Damaged(_))));
        assert!(matches!(place.open().read(|s| BALANCES.get(s, "")), Err(Error::Damaged(_))));

        // The way for an operator to accept the loss.
        fs::remove_file(place.folder.path().join("journal.db-size")).unwrap();
        append(&place.open(), noted("")).unwrap();
        place.assert_sound();
    }
}

#[test]
fn a_flipped_bit_in_a_key_or_a_value_never_changes_an_answer() {
    let place = Place::sqlite();
    let accounts: Vec<_> = (0..300).map(|n| format!("account-{n:03}")).collect();
    let events: Vec<_> = accounts.iter().map(|account| paid(account, 777)).collect();
    let _recorded =
        place.open().write(move |tx| events.iter().try_for_each(|e| tx.append(e).map(drop)));
    place.edit("VACUUM");
    let intact = fs::read(place.path()).unwrap();
    let rows = (0..intact.len()).filter(|&at| intact[at..].starts_with(b"balances/"));
    let (mut random, mut refused) = (fastrand::Rng::with_seed(8), 0);
    for row in rows.step_by(7) {
        let mut bytes = intact.clone();
        bytes[row + random.usize(.."balances/account-000777".len())] ^= 1 << random.u8(..8);
        fs::write(place.path(), bytes).unwrap();
        let journal = place.open_read_only();
        for account in &accounts {
            match journal.read(|snapshot| BALANCES.get(snapshot, account)) {
                Err(Error::Damaged(_)) => refused += 1,
                answer => assert_eq!(answer, Ok(Some(777)), "{account}"),
            }
        }
        // The flip may have hit a stale copy of a row, in a page's free space.
        if let Ok(rows) = journal.read(|snapshot| BALANCES.scan(snapshot, "account", None, 999)) {
            assert!(rows.into_iter().eq(accounts.iter().map(|account| (account.clone(), 777))));
        }
    }
    assert!(refused >= 40, "{refused}");
}

#[test]
fn a_stale_or_broken_index_changes_no_answer() {
    let place = Place::sqlite();
    fill(&place.open(), 9);
    place.open().catch_up().unwrap();
    place.wipe();
    append(&place.open(), noted("another history")).unwrap();
    fill(&place.open(), 12);
    assert_eq!(paid_records(&place.open()), 4);
    place.open().catch_up().unwrap();
    assert_eq!(place.open().top_terms("kind", 1).unwrap(), [("noted".into(), 9)]);

    fs::remove_file(place.folder.path().join("journal.db-index-wal")).unwrap();
    fs::write(place.folder.path().join("journal.db-index"), [7; 9000]).unwrap();
    assert_eq!(paid_records(&place.open()), 4);
    assert!(place.open().catch_up().unwrap_err().to_string().contains("journal.db-index"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_read_only_folder_can_be_audited_but_not_written() {
    for keep_wal in [true, false] {
        let place = Place::sqlite();
        fill(&place.open(), 6);
        place.open().catch_up().unwrap();
        if !keep_wal {
            // Another program's last connection folds the log in and deletes it.
            place.edit("SELECT * FROM head");
        }
        assert_eq!(place.folder.path().join("journal.db-wal").exists(), keep_wal);
        let set_mode = |path: &_, mode| fs::set_permissions(path, Permissions::from_mode(mode));
        for file in fs::read_dir(place.folder.path()).unwrap() {
            set_mode(&file.unwrap().path(), 0o444).unwrap();
        }
        set_mode(&place.folder.path().into(), 0o555).unwrap();

        std::thread::scope(|scope| {
            scope.spawn(|| {
                // Modes do not bind root. On Linux each thread has a user of its own.
                let _ = rustix::thread::set_thread_uid(rustix::thread::Uid::from_raw(65_534));
                place.assert_sound();
                assert_eq!(paid_records(&place.open_read_only()), 2);
                let key = Some(place.key.clone());
                let written = SqliteStore::open(&place.path())
                    .and_then(|store| Journal::new(store, key, kinds()))
                    .and_then(|journal| append(&journal, noted("")));
                assert!(matches!(written, Err(Error::Unavailable(_))), "{written:?}");
            });
        });
        set_mode(&place.folder.path().into(), 0o700).unwrap();
    }
}

#[test]
fn an_index_of_an_earlier_version_is_passed_over_and_built_again() {
    let place = Place::sqlite();
    fill(&place.open(), 100);
    place.open().catch_up().unwrap();
    // As 0.1.0 left it: a bare id, and none of the terms that came later.
    let index = rusqlite::Connection::open(place.folder.path().join("journal.db-index")).unwrap();
    let earlier =
        "UPDATE progress SET last = substr(last, 4); DELETE FROM blocks WHERE value = 'noted'";
    index.execute_batch(earlier).unwrap();

    let query = Query { terms: vec![("kind".into(), "noted".into())], ..Query::default() };
    for journal in [place.open_read_only(), place.open()] {
        assert_eq!(journal.search(&query).unwrap().len(), 66);
        place.assert_sound();
    }
    assert_eq!(place.store().index().unwrap().unwrap().last().unwrap().unwrap().index(), 99);
}
