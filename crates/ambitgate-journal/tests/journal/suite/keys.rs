use std::sync::{Arc, Mutex};

use ambitgate_journal::{Error, LogKey};

use crate::events::{append, noted};
use crate::place::{Place, size};

pub fn a_rotation_reaches_open_writers_and_keeps_old_evidence(place: &Place) {
    let (old, new) = (&place.key, place.key.successor().unwrap());
    let saved = Arc::new(Mutex::new(vec![old.clone()]));
    let source = Arc::clone(&saved);
    let other = place.open().with_key_source(move || Ok(source.lock().unwrap().clone()));
    let first = append(&other, noted("before")).unwrap();
    let (checkpoint, receipt) = (other.checkpoint().unwrap(), other.prove(first).unwrap());

    // A new key that is saved but not yet in force changes nothing.
    saved.lock().unwrap().insert(0, new.clone());
    append(&other, noted("between")).unwrap();
    assert_eq!(other.key().unwrap().verifier(), old.verifier());

    let journal = place.open();
    assert!(journal.rotate_key(LogKey::generate().unwrap()).is_err(), "another origin");
    let _recorded = journal.rotate_key(new.clone()).unwrap();
    assert!(journal.rotate_key(old.clone()).is_err(), "a retired key");
    saved.lock().unwrap().pop();
    append(&other, noted("after")).unwrap();
    append(&journal, noted("after")).unwrap();

    assert_eq!(other.key().unwrap().verifier(), new.verifier());
    assert_eq!(other.retired_keys().unwrap(), [old.verifier()]);
    assert!(journal.verify(&[new.verifier()], Some(&checkpoint)).unwrap().valid);
    assert!(!journal.verify(&[old.verifier()], None).unwrap().valid);
    assert_eq!(receipt.check(&old.verifier()).unwrap().id, first);
    assert_eq!(journal.prove(first).unwrap().check(&new.verifier()).unwrap().id, first);
    assert!(matches!(append(&place.open(), noted("old key")), Err(Error::Damaged(_))));
}

pub fn another_key_cannot_append(place: &Place) {
    append(&place.open(), noted("ours")).unwrap();
    let stranger = place.open_with(&place.key.successor().unwrap());
    assert!(matches!(append(&stranger, noted("theirs")), Err(Error::Damaged(_))));
    assert_eq!(append(&place.open_read_only(), noted("no key")), Err(Error::ReadOnly));
    assert_eq!(size(&stranger), 1);
}
