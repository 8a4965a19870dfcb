use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use ambitgate_core::{Digest, Time};
use ambitgate_journal::{Error, Result, State, Tx};

use crate::events::{BALANCES, append, noted, paid};
use crate::place::{Place, size};

pub fn a_failure_undoes_only_its_own_part_of_a_commit(place: &Place) {
    let journal = &place.open();
    let call = move |n: usize| {
        journal.write(move |tx| {
            let id = tx.append(&paid("shared", 1))?;
            assert!(tx.entry(id)?.is_some());
            // A refused event leaves nothing behind, even if its error is swallowed.
            assert!(tx.append(&paid("shared", -1000)).is_err());
            match n % 3 {
                0 => Ok(id),
                1 => Err(Error::Invalid("changed my mind".into())),
                _ => std::panic::resume_unwind(Box::new(n)),
            }
        })
    };
    thread::scope(|scope| {
        let calls: Vec<_> = (0..60).map(|n| scope.spawn(move || call(n))).collect();
        for (n, call) in calls.into_iter().enumerate() {
            match (n % 3, call.join()) {
                (0, Ok(Ok(id))) => assert!(journal.read(|s| s.entry(id)).unwrap().is_some()),
                (1, Ok(Err(error))) => assert_eq!(error.to_string(), "changed my mind"),
                (2, Err(payload)) => assert_eq!(payload.downcast_ref(), Some(&n)),
                (_, other) => unreachable!("call {n} gave {other:?}"),
            }
        }
    });
    assert_eq!(journal.read(|snapshot| BALANCES.get(snapshot, "shared")).unwrap(), Some(20));
    assert_eq!(size(journal), 20);
    place.assert_sound();
}

pub fn concurrent_journals_never_overspend(place: &Place) {
    let journals = [place.open(), place.open(), place.open()];
    append(&journals[0], paid("budget", 100)).unwrap();
    let spent = AtomicI64::new(0);
    thread::scope(|scope| {
        for journal in journals.iter().cycle().take(9) {
            scope.spawn(|| {
                while append(journal, paid("budget", -1)).is_ok() {
                    spent.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
    });
    assert_eq!((spent.into_inner(), size(&journals[1])), (100, 101));
    place.assert_sound();
}

pub fn tables_agree_with_a_map(place: &Place) {
    const KEYS: [&str; 9] = ["", "a", "a\0", "a/b", "a/c", "ab", "B", "é", "\u{10ffff}"];
    fn compare(state: &dyn State, model: &BTreeMap<String, i64>, random: &mut fastrand::Rng) {
        let [key, prefix, after] = [(); 3].map(|()| random.choice(KEYS).unwrap());
        let (after, limit) = (random.bool().then_some(after), random.usize(..6));
        assert_eq!(BALANCES.get(state, key).unwrap(), model.get(key).copied());
        let expected = model.clone().into_iter().filter(|(key, _)| {
            key.starts_with(prefix) && after.is_none_or(|after| key.as_str() > after)
        });
        let expected: Vec<_> = expected.take(limit).collect();
        assert_eq!(BALANCES.scan(state, prefix, after, limit).unwrap(), expected);
    }

    let (journals, mut model) = ([place.open(), place.open()], BTreeMap::new());
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (journal, mut draft) = (&journals[random.usize(..2)], model.clone());
        let read = journal.read(|snapshot| {
            compare(snapshot, &model, &mut random);
            Result::<_>::Ok(())
        });
        read.unwrap();
        let outcome = journal.write(move |tx| {
            for _ in 0..6 {
                let (key, amount) = (random.choice(KEYS).unwrap(), random.i64(-2..2));
                let balance = draft.get(key).unwrap_or(&0) + amount;
                assert_eq!(tx.append(&paid(key, amount)).is_ok(), balance >= 0);
                draft.extend((balance >= 0).then(|| (key.to_owned(), balance)));
                draft.retain(|_, balance| *balance > 0);
                compare(tx, &draft, &mut random);
            }
            if seed % 5 == 0 { Err(Error::Invalid("undone".into())) } else { Ok(draft) }
        });
        model = outcome.unwrap_or(model);
    }
    place.assert_sound();
}

pub fn a_clock_that_steps_back_revives_nothing(place: &Place) {
    let at = |seconds: i64| Time::from_micros(seconds * 1_000_000);
    let time = Arc::new(Mutex::new(at(1000)));
    let open = || {
        let time = Arc::clone(&time);
        place.open().with_clock(move || *time.lock().unwrap())
    };
    let write = || open().write(|tx| tx.append(&noted("")).map(|_| tx.now()));
    let read = || open().read(|snapshot| Ok(snapshot.now()));
    assert_eq!(write(), Ok(at(1000)));

    *time.lock().unwrap() = at(940);
    assert_eq!((write(), read()), (Ok(at(1000)), Ok(at(1000))));

    *time.lock().unwrap() = at(939);
    let behind = Err(Error::ClockBehind { clock: at(939), last: at(1000) });
    assert_eq!((write(), read()), (behind.clone(), behind));
    assert!(open().verify(&[place.key.verifier()], None).unwrap().valid);

    *time.lock().unwrap() = at(1001);
    assert_eq!(write(), Ok(at(1001)));
}

pub fn a_confirmed_clock_lets_a_log_that_is_ahead_go_on(place: &Place) {
    let at = |seconds: i64| Time::from_micros(seconds * 1_000_000);
    let open = |seconds| place.open().with_clock(move || at(seconds));
    let write = |seconds| {
        let noted =
            |tx: &mut Tx<'_>| tx.append(&noted("")).map(|_| (tx.now(), tx.time_stands_still()));
        open(seconds).write(noted)
    };
    let confirm = |seconds| open(seconds).confirm_clock(|_, id| Result::<_>::Ok(id)).unwrap();
    let is_refused = |seconds| matches!(write(seconds), Err(Error::ClockBehind { .. }));
    assert_eq!(write(9000), Ok((at(9000), false)));
    assert_eq!(confirm(8940), None);
    assert!(is_refused(1000));

    confirm(1000).unwrap();
    assert_eq!(write(2000), Ok((at(9000), true)));
    assert_eq!(open(2000).read(|snapshot| Result::<_>::Ok(snapshot.now())), Ok(at(9000)));
    assert!(is_refused(939), "the clock has stepped back since");
    assert_eq!(write(9001), Ok((at(9001), false)));
    assert!(is_refused(2000), "the confirmation was for the records of its time");
    place.assert_sound();
}

pub fn a_write_inside_a_write_is_refused(place: &Place) {
    let journal = Arc::new(place.open());
    let inner = Arc::clone(&journal);
    let outcome = journal.write(move |tx| {
        assert!(matches!(append(&inner, noted("inner")), Err(Error::Invalid(_))));
        assert!(matches!(inner.put_blob(b"", Digest::of("")), Err(Error::Invalid(_))));
        assert_eq!(size(&inner), 0);
        tx.append(&noted("outer"))
    });
    assert_eq!(outcome.unwrap().index(), 0);
}
