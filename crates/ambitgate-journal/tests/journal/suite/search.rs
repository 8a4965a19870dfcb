use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use ambitgate_core::Time;
use ambitgate_journal::{Error, EvidenceId, Journal, Query, Result};
use fastrand::Rng;

use crate::events::{Noted, append};
use crate::place::Place;

struct Known {
    id: EvidenceId,
    at: Time,
    tags: Vec<String>,
}

pub fn matches_a_plain_filter_however_far_the_index_has_come(place: &Place) {
    let ticks = Arc::new(AtomicI64::new(0));
    let clock = Arc::clone(&ticks);
    let journal = place.open().with_clock(move || Time::from_micros(clock.load(Ordering::Relaxed)));
    let (reader, mut random, mut known) = (place.open_read_only(), Rng::with_seed(2), Vec::new());
    for commit in 0..24 {
        ticks.fetch_add(random.i64(0..3), Ordering::Relaxed);
        let tags: Vec<Vec<_>> =
            (0..random.usize(1..30)).map(|_| (0..3).map(|_| tag(&mut random)).collect()).collect();
        let recorded = journal.write(move |tx| {
            let record = |tags: Vec<String>| {
                let id = tx.append(&Noted { tags: tags.clone(), ..Noted::default() })?;
                Ok(Known { id, at: tx.now(), tags })
            };
            tags.into_iter().map(record).collect::<Result<Vec<_>>>()
        });
        known.extend(recorded.unwrap().into_inner());
        match commit {
            ..8 => {}
            8..16 if commit % 2 == 0 => journal.catch_up().unwrap(),
            8..16 => {}
            _ => compare(&journal, &known, &mut random),
        }
        compare(&reader, &known, &mut random);
        let indexed = place.store().index().unwrap().and_then(|index| index.last().unwrap());
        assert_eq!(indexed.is_some(), commit >= 8, "only a journal with a key writes the index");
    }
    assert_eq!(reader.catch_up(), Err(Error::ReadOnly));
}

/// Low numbers are common and high ones rare.
fn tag(random: &mut Rng) -> String {
    let most = random.u32(1..12);
    format!("t{}", random.u32(..most))
}

fn compare(journal: &Journal, known: &[Known], random: &mut Rng) {
    for _ in 0..12 {
        let tags: Vec<_> = (0..random.usize(..4)).map(|_| tag(random)).collect();
        let mut maybe = |most: usize| (random.u8(..4) == 0).then(|| random.usize(..most));
        let mut query = Query {
            terms: tags.iter().map(|tag| ("tag".into(), tag.clone())).collect(),
            since: maybe(known.len()).map(|n| known[n].at),
            until: maybe(known.len()).map(|n| known[n].at),
            after: maybe(known.len() + 2).map(|n| n as u64),
            before: maybe(known.len() + 2).map(|n| n as u64),
            limit: maybe(20).unwrap_or(usize::MAX),
            newest_first: random.bool(),
        };
        query.terms.extend(random.bool().then(|| ("kind".into(), "noted".into())));
        let matches = |record: &&Known| {
            tags.iter().all(|tag| record.tags.contains(tag))
                && query.since.is_none_or(|since| record.at >= since)
                && query.until.is_none_or(|until| record.at <= until)
                && query.after.is_none_or(|after| record.id.index() > after)
                && query.before.is_none_or(|before| record.id.index() < before)
        };
        let mut expected: Vec<_> = known.iter().filter(matches).map(|record| record.id).collect();
        if query.newest_first {
            expected.reverse();
        }
        expected.truncate(query.limit);
        let found: Vec<_> = journal.search(&query).unwrap().iter().map(|entry| entry.id).collect();
        assert_eq!(found, expected, "{query:?}");
    }

    let count = |tag| known.iter().filter(|record| record.tags.contains(tag)).count() as u64;
    let tags: BTreeSet<_> = known.iter().flat_map(|record| &record.tags).collect();
    let mut expected: Vec<_> = tags.into_iter().map(|tag| (tag.clone(), count(tag))).collect();
    expected.sort_by_key(|(_, count)| Reverse(*count));
    expected.truncate(random.usize(..12));
    assert_eq!(journal.top_terms("tag", expected.len()).unwrap(), expected);
}

pub fn odd_values_are_found(place: &Place) {
    let mut random = Rng::with_seed(3);
    let long: String = (0..9000).map(|_| random.char('a'..'я')).collect();
    let values = ["", "a", "a\0b", "A", "%", "'; --", &long, &format!("{long}!")];
    let journal = place.open();
    let tagged = |value: &str| Noted { tags: vec![value.into()], ..Noted::default() };
    let ids = values.map(|value| append(&journal, tagged(value)).unwrap());
    journal.catch_up().unwrap();
    for (value, id) in values.into_iter().zip(ids) {
        let query = Query { terms: vec![("tag".into(), value.into())], ..Query::default() };
        assert!(journal.search(&query).unwrap().iter().map(|entry| entry.id).eq([id]));
    }
}
