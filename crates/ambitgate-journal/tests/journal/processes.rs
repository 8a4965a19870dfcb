//! Many processes on one file, killed or starved of space. Each test runs itself as the children.

use std::env;
use std::io::{BufRead as _, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;

use ambitgate_journal::{Error, EvidenceId, Journal, SqliteStore};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::events::{BALANCES, append, kinds, noted, paid};
use crate::place::{Place, size};

/// Starts the running test again, in a process where [`journal_if_child`] gives the journal.
fn spawn(place: &Place) -> Child {
    // With this signal ignored, a write beyond the file size limit fails as on a full disk.
    Command::new("sh")
        .args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env("TEST_JOURNAL", place.path())
        .env("TEST_JOURNAL_KEY", place.key.to_secret_text())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn journal_if_child() -> Option<Journal> {
    let store = SqliteStore::open(Path::new(&env::var_os("TEST_JOURNAL")?)).unwrap();
    let key = env::var("TEST_JOURNAL_KEY").unwrap().parse().unwrap();
    Some(Journal::new(store, Some(key), kinds()).unwrap())
}

fn answer(id: EvidenceId) {
    println!("answered {id}");
}

fn answers(child: &mut Child) -> impl Iterator<Item = EvidenceId> + use<> {
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.filter_map(|line| line.split_once("answered ")?.1.parse().ok())
}

#[track_caller]
fn assert_kept(place: &Place, answered: &[EvidenceId]) {
    let journal = place.open_read_only();
    for &id in answered {
        assert!(journal.read(|snapshot| snapshot.entry(id)).unwrap().is_some(), "{id} was lost");
    }
    place.assert_sound();
}

#[test]
fn killing_concurrent_writers_loses_no_answered_record() {
    if let Some(journal) = journal_if_child() {
        return thread::scope(|scope| {
            for account in ["a", "b", "c"] {
                let journal = &journal;
                scope.spawn(move || {
                    loop {
                        answer(append(journal, paid(account, 1)).unwrap());
                    }
                });
            }
        });
    }
    let (place, mut random, mut answered) = (Place::sqlite(), fastrand::Rng::with_seed(6), vec![]);
    for _ in 0..8 {
        for mut child in [spawn(&place), spawn(&place), spawn(&place)] {
            let (mut answers, wanted) = (answers(&mut child), random.usize(..40));
            let before = answered.len();
            answered.extend(answers.by_ref().take(wanted));
            child.kill().unwrap();
            child.wait().unwrap();
            assert_eq!(answered.len(), before + wanted, "a writer failed before it was killed");
            answered.extend(answers);
        }
        place.assert_sound();
    }
    assert_kept(&place, &answered);
}

#[test]
fn many_processes_can_start_on_one_new_file() {
    if let Some(journal) = journal_if_child() {
        answer(append(&journal, paid("all", 1)).unwrap());
        return journal.catch_up().unwrap();
    }
    for _ in 0..4 {
        let place = Place::sqlite();
        let children: Vec<_> = (0..12).map(|_| spawn(&place)).collect();
        assert!(
            children.into_iter().all(|child| child.wait_with_output().unwrap().status.success())
        );
        assert_eq!(place.open().read(|snapshot| BALANCES.get(snapshot, "all")), Ok(Some(12)));
        assert_eq!(place.open().top_terms("account", 9).unwrap(), [("all".into(), 12)]);
        place.assert_sound();
    }
}

#[test]
fn a_full_disk_gives_errors_until_there_is_room_again() {
    if let Some(journal) = journal_if_child() {
        let unlimited = getrlimit(Resource::Fsize);
        for limit in [200_000, 450_000] {
            setrlimit(Resource::Fsize, Rlimit { current: Some(limit), ..unlimited }).unwrap();
            let fill = || loop {
                match append(&journal, noted(&"x".repeat(3000))) {
                    Ok(id) => answer(id),
                    Err(error) => {
                        return assert!(matches!(error, Error::Unavailable(_)), "{error}");
                    }
                }
            };
            thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(fill))));
            setrlimit(Resource::Fsize, unlimited).unwrap();
            answer(append(&journal, paid("after", 1)).unwrap());
        }
        return;
    }
    let place = Place::sqlite();
    let mut child = spawn(&place);
    let answered: Vec<_> = answers(&mut child).collect();
    assert!(child.wait().unwrap().success());
    assert_kept(&place, &answered);
    assert_eq!(size(&place.open()), answered.len() as u64, "a failed call left a record");
    assert_eq!(place.open().read(|snapshot| BALANCES.get(snapshot, "after")), Ok(Some(2)));
}

#[test]
#[cfg(target_os = "linux")]
fn a_pause_for_fork_closes_every_file_while_writers_carry_on() {
    let Some(journal) = journal_if_child() else {
        let place = Place::sqlite();
        assert!(spawn(&place).wait_with_output().unwrap().status.success());
        assert_eq!(size(&place.open()), 301);
        return place.assert_sound();
    };
    let open_files = || {
        let links = std::fs::read_dir("/proc/self/fd").unwrap();
        let files = links.filter_map(|link| std::fs::read_link(link.unwrap().path()).ok());
        files.filter(|file| file.to_string_lossy().contains("journal.db")).count()
    };
    append(&journal, noted("")).unwrap();
    journal.catch_up().unwrap();
    assert!(open_files() > 0);
    thread::scope(|scope| {
        (0..3).for_each(|_| drop(scope.spawn(|| crate::place::fill(&journal, 100))));
        for _ in 0..10 {
            let pause = ambitgate_journal::ForkPause::begin();
            assert_eq!(open_files(), 0);
            drop(pause);
            size(&journal);
        }
    });
}
