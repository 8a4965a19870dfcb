use ambitgate_core::Digest;
use ambitgate_journal::{Checkpoint, Error, EvidenceId, Query, Result};

use crate::events::{BALANCES, Noted, Paid, append, noted, paid};
use crate::place::Place;

pub fn a_record_reads_back_exactly(place: &Place) {
    let journal = place.open().with_clock(|| "2027-03-01T12:00:00Z".parse().unwrap());
    let id = append(&journal, paid("zoë\0\n", 5)).unwrap();
    assert_ne!(append(&journal, paid("zoë\0\n", 5)).unwrap(), id);

    let entry = |id| place.open_read_only().read(|snapshot| snapshot.entry(id)).unwrap();
    let found = entry(id.to_string().parse().unwrap()).unwrap();
    let body = r#"{"account":"zoë\u0000\n","amount":5}"#;
    let leaf = format!(r#"{{"at":"2027-03-01T12:00:00.000000Z","kind":"paid","body":{body}}}"#);
    assert_eq!((found.bytes(), found.body()), (leaf.as_bytes(), body));
    assert_eq!(id.to_string(), format!("0-{:.16}", Digest::of(format!("\0{leaf}"))));
    assert_eq!(found.event::<Paid>().unwrap(), Some(paid("zoë\0\n", 5)));
    assert_eq!(found.event::<Noted>().unwrap(), None);

    for absent in
        ["0-0123456789abcdef", "2-0123456789abcdef", "9223372036854775806-0123456789abcdef"]
    {
        let absent: EvidenceId = absent.parse().unwrap();
        assert_eq!(entry(absent), None);
        assert_eq!(journal.prove(absent), Err(Error::NoSuchRecord(absent.to_string())));
    }
    place.assert_sound();
}

pub fn an_empty_journal_verifies(place: &Place) {
    let journal = place.open();
    let empty = journal.checkpoint().unwrap();
    assert_eq!(empty.parse::<Checkpoint>().unwrap().root(), Digest::of(""));
    assert_eq!(place.faults(Some(&empty)), [""; 0]);
    assert_eq!(journal.search(&Query::default()).unwrap(), []);
    assert_eq!(journal.top_terms("kind", 5).unwrap(), []);
    append(&journal, noted("first")).unwrap();
    assert_eq!(place.faults(Some(&empty)), [""; 0]);
}

pub fn a_snapshot_is_steady_and_blocks_no_writer(place: &Place) {
    let (reader, writer) = (place.open(), place.open());
    append(&writer, paid("a", 1)).unwrap();
    let seen = reader.read(|snapshot| {
        append(&writer, paid("a", 1))?;
        append(&reader, paid("a", 1))?;
        Result::<_>::Ok((snapshot.entries(0..9)?.len(), BALANCES.get(snapshot, "a")?))
    });
    assert_eq!(seen.unwrap(), (1, Some(1)));
    assert_eq!(reader.read(|snapshot| BALANCES.get(snapshot, "a")).unwrap(), Some(3));
}

pub fn a_blob_is_stored_once_and_read_back_whole(place: &Place) {
    let mut random = fastrand::Rng::with_seed(1);
    let pattern: Vec<u8> = (0..4099).map(|_| random.u8(..)).collect();
    for length in [0, 1, 1 << 20, (2 << 20) + 1, (16 << 20) + 1] {
        let bytes = &pattern.repeat(length / pattern.len() + 1)[..length];
        let (journal, digest) = (place.open(), Digest::of(bytes));
        let citing = Noted { blob: Some(digest), ..Noted::default() };
        assert_eq!(append(&journal, citing.clone()), Err(Error::NoSuchBlob(digest)));
        assert!(matches!(journal.put_blob(b"other bytes", digest), Err(Error::Invalid(_))));
        assert_eq!(journal.read(|snapshot| snapshot.blob(digest)).unwrap(), None);

        journal.put_blob(bytes, digest).unwrap();
        place.store().put_blob(digest, bytes).unwrap();
        append(&place.open(), citing).unwrap();
        assert!(journal.read(|snapshot| snapshot.blob(digest)).unwrap().unwrap() == bytes);
    }
    assert_eq!(place.store().read().unwrap().blobs().unwrap().len(), 5);
    place.assert_sound();
}

pub fn many_records_span_pages_and_blocks(place: &Place) {
    let journal = place.open();
    let ids = journal.write(|tx| {
        let lengths = [5 << 20, 1].into_iter().chain([5000; 1100]);
        lengths.map(|length| tx.append(&noted(&"x".repeat(length)))).collect::<Result<Vec<_>>>()
    });
    let entries = journal.read(|snapshot| snapshot.entries(0..u64::MAX)).unwrap();
    assert!(entries.iter().map(|entry| &entry.id).eq(ids.unwrap().iter()));
    for (range, page) in
        [(0..9, 0..1), (1..9, 1..9), (1100..2000, 1100..1102), (2000..3000, 1102..1102)]
    {
        assert_eq!(journal.read(|snapshot| snapshot.first_pages(range, 1)), Ok(page));
    }

    assert_eq!(journal.top_terms("kind", 9).unwrap(), [("noted".into(), 1102)]);
    for newest_first in [false, true] {
        let terms = vec![("kind".into(), "noted".into())];
        let query = Query { terms, newest_first, after: Some(0), ..Query::default() };
        let mut found = journal.search(&query).unwrap();
        if newest_first {
            found.reverse();
        }
        assert!(found == entries[1..]);
    }
}

pub fn a_held_value_is_shared_and_erasable(place: &Place) {
    let (journal, reader) = (place.open(), place.open_read_only());
    assert_eq!((reader.held("ab"), reader.held_keys()), (Ok(None), Ok(vec![])));
    for (key, bytes) in [("abc", "other"), ("ab", "first"), ("ab", "second")] {
        journal.hold(key, bytes.as_bytes()).unwrap();
    }
    assert_eq!(reader.held("ab").unwrap().unwrap(), b"second");
    assert_eq!(reader.held_keys().unwrap(), ["ab", "abc"]);
    assert_eq!(reader.erase("ab"), Err(Error::ReadOnly));
    assert!(journal.hold("../ab", b"").is_err());
    assert_eq!(reader.held("../journal.db"), Ok(None));

    (0..2).for_each(|_| journal.erase("ab").unwrap());
    assert_eq!((reader.held("ab"), reader.held_keys()), (Ok(None), Ok(vec!["abc".into()])));
}
