use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use ambitgate_core::Time;
use ambitgate_journal::store::{Block, IndexUpdate, Term};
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
        known.extend(recorded.unwrap());
        match commit {
            ..8 => {}
            8..16 if commit % 2 == 0 => journal.catch_up().unwrap(),
            8..16 => {}
            _ => compare(&journal, &known, &mut random),
        }
        compare(&reader, &known, &mut random);
        let indexed = place.store().index().unwrap().and_then(|index| index.last().unwrap());
        assert_eq!(indexed.is_some(), commit >= 8, "only a journal with a key writes the index");
        place.assert_sound();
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
        let any_of: Vec<_> =
            (0..random.usize(..8).saturating_sub(4)).map(|_| tag(random)).collect();
        let mut maybe = |most: usize| (random.u8(..4) == 0).then(|| random.usize(..most));
        let mut query = Query {
            terms: tags.iter().map(|tag| ("tag".into(), tag.clone())).collect(),
            any_of: any_of.iter().map(|tag| ("tag".into(), tag.clone())).collect(),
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
                && (any_of.is_empty() || any_of.iter().any(|tag| record.tags.contains(tag)))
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

    let sets = [0, 1, 2, 3].map(|len| Vec::from_iter((0..len).map(|_| tag(random))));
    let has_all = |set: &[String], it: &Known| set.iter().all(|tag| it.tags.contains(tag));
    let expected = sets.each_ref().map(|set| known.iter().filter(|it| has_all(set, it)).count());
    let sets = sets.map(|set| set.into_iter().map(|tag| ("tag".into(), tag)).collect());
    assert_eq!(journal.count_each(&sets).unwrap(), expected.map(|count| count as u64));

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
    place.assert_sound();
}

/// Each block of the tag `a` as its end and its gaps.
type Blocks<'a> = &'a [(u64, &'a [u16])];

/// Six records, of which 1, 3 and 4 have the tag `a`, and a way to set what the index says of that.
fn tagged(place: &Place) -> impl Fn(Blocks<'_>) {
    let journal = place.open();
    let noted = |n| Noted { tags: vec!["a".into(); n], ..Noted::default() };
    let [.., last] = [0, 1, 0, 2, 1, 0].map(|n| append(&journal, noted(n)).unwrap());
    move |blocks| {
        let block = |field: &str, value: &str, last, gaps: &[u16]| {
            let gaps = gaps.iter().flat_map(|gap| gap.to_le_bytes()).collect();
            (Term { field: field.into(), value: value.into() }, Block { last, gaps })
        };
        let tags = blocks.iter().map(|&(last, gaps)| block("tag", "a", last, gaps));
        let blocks = tags.chain([block("kind", "noted", 5, &[5, 4, 3, 2, 1, 0])]).collect();
        let store = place.store();
        let found = store.index().unwrap().and_then(|index| index.last().unwrap());
        store.update_index(&IndexUpdate { found, afresh: true, last, blocks }).unwrap();
    }
}

fn found_by_tag(place: &Place) -> Vec<u64> {
    let query = Query { terms: vec![("tag".into(), "a".into())], ..Query::default() };
    place.open_read_only().search(&query).unwrap().iter().map(|entry| entry.id.index()).collect()
}

pub fn an_index_that_names_the_wrong_record_is_not_believed(place: &Place) {
    let set_index = tagged(place);
    for blocks in [[(4, &[3, 2, 0][..])], [(5, &[4, 2, 1, 0])]] {
        set_index(&blocks);
        assert_eq!(found_by_tag(place), [1, 3, 4], "{blocks:?}");
    }
}

pub fn an_index_that_hides_a_record_is_a_fault_until_it_is_built_again(place: &Place) {
    let set_index = tagged(place);
    set_index(&[(1, &[0]), (4, &[1, 0])]);
    place.assert_sound();
    let hiding: [Blocks<'_>; 5] = [
        &[],
        &[(4, &[3, 0])],
        // These three have every record, but not where a search looks.
        &[(4, &[1, 3, 0])],
        &[(3, &[0]), (4, &[3, 0])],
        &[(2, &[1]), (4, &[1, 0])],
    ];
    for blocks in hiding {
        set_index(blocks);
        assert_ne!(found_by_tag(place), [1, 3, 4], "{blocks:?}");
        assert!(place.faults(None).concat().contains("search index"), "{blocks:?}");
        assert_eq!(place.open().reindex(), Ok(6));
        assert_eq!(found_by_tag(place), [1, 3, 4]);
        place.assert_sound();
    }
}
