use crate::events::*;
use ambitgate_core::Digest;
use ambitgate_journal::*;

#[test]
fn a_journal_records_finds_proves_and_verifies() {
    let folder = tempfile::tempdir().unwrap();
    let (path, key) = (folder.path().join("journal.db"), LogKey::generate().unwrap());
    let journal =
        Journal::new(SqliteStore::open(&path).unwrap(), Some(key.clone()), kinds()).unwrap();
    journal.put_blob(b"x", Digest::of("x")).unwrap();
    let first = append(&journal, Noted { blob: Some(Digest::of("x")), ..noted("a") }).unwrap();
    let earlier = journal.checkpoint().unwrap();
    std::thread::scope(|scope| {
        for account in ["a", "b", "c", "d"] {
            let journal = &journal;
            scope.spawn(move || (0..100).for_each(|_| drop(append(journal, paid(account, 1)))));
        }
    });
    let query = Query { terms: vec![("account".into(), "b".into())], ..Query::default() };
    assert_eq!(journal.search(&query).unwrap().len(), 100);
    drop(journal);
    let journal = Journal::new(SqliteStore::open_read_only(&path).unwrap(), None, kinds()).unwrap();
    assert_eq!(journal.search(&query).unwrap().len(), 100);
    assert_eq!(journal.read(|s| BALANCES.scan(s, "", Some("b"), 1)).unwrap(), [("c".into(), 100)]);
    assert_eq!(journal.prove(first).unwrap().check(&key.verifier()).unwrap().id, first);
    let verification = journal.verify(&[key.verifier()], Some(&earlier)).unwrap();
    assert_eq!((verification.records, verification.faults), (401, vec![]));
}
