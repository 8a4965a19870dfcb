//! Finding leases, and what a listing says of each.

use ambitgate::ErrorKind;
use ambitgate::api::Caller;
use ambitgate::lease::{ActionKind, Complete, LeaseId, ListLeases, Spend};
use serde_json::json;

use crate::Site;

fn labelled(site: &Site, parent: Option<LeaseId>, name: &str, purpose: &str) -> LeaseId {
    site.lease(parent, json!({"agent": {"name": name}, "intent": {"purpose": purpose}})).lease_id
}

/// Every page of a search, two leases at a time.
fn found(site: &Site, text: &str, live: bool) -> Vec<LeaseId> {
    let (mut ids, mut after) = (Vec::new(), None);
    loop {
        let (search, limit) = (Some(text.into()), Some(2));
        let request = ListLeases { search, live, after, limit, ..ListLeases::default() };
        let page = site.engine.call(request).unwrap();
        ids.extend(page.leases.iter().map(|lease| lease.lease_id));
        after = page.next;
        if after.is_none() {
            return ids;
        }
    }
}

#[test]
fn a_search_finds_what_a_plain_filter_does_at_any_depth() {
    const WORDS: [&str; 6] = ["Refund", "refunds", "reader", "Ölpreis", "pay", "ux"];
    let (site, mut random) = (Site::new(), fastrand::Rng::with_seed(21));
    let mut known = Vec::<(LeaseId, [&str; 3], bool)>::new();
    let parent = labelled(&site, None, "zzz", "zzz");
    // Over 64 records, so that some are in the index and some are not.
    for _ in 0..50 {
        let words = [(); 3].map(|()| random.choice(WORDS).unwrap());
        let (name, purpose) = (format!("{}-{}", words[0], words[1]), format!("({}).", words[2]));
        let (is_live, is_child) = (random.bool(), random.bool());
        let lease_id = labelled(&site, (is_child && !is_live).then_some(parent), &name, &purpose);
        if !is_live {
            site.engine.call(Complete { lease_id }).unwrap();
        }
        known.insert(0, (lease_id, words, is_live));
        let text = ["re", " REFUNDS ", "öl p", "fund", "ux, read"][random.usize(..5)];
        let live = random.bool();
        let wanted = text.to_lowercase().replace(',', "");
        let has =
            |words: &[&str; 3], start| words.iter().any(|it| it.to_lowercase().starts_with(start));
        let matching = known.iter().filter(|(_, words, is_live)| {
            (*is_live || !live) && wanted.split_whitespace().all(|start| has(words, start))
        });
        assert_eq!(found(&site, text, live), Vec::from_iter(matching.map(|it| it.0)), "{text}");
    }
    site.audit();
}

#[test]
fn a_search_takes_the_start_of_an_id_and_words_of_any_length_or_script() {
    let site = Site::new();
    let root = labelled(&site, None, "internationalisation", "返金を処理する");
    let child = labelled(&site, Some(root), "worker", "Work.");
    let id = child.to_string();
    for live in [false, true] {
        for text in [&id, &format!(" {} ", &id[..8].to_uppercase())] {
            assert_eq!(found(&site, text, live), [child]);
        }
        for text in ["internationalisation", "処理"] {
            assert_eq!(found(&site, text, live), [root]);
        }
    }
    let search = |text: &str| ListLeases { search: Some(text.into()), ..ListLeases::default() };
    assert_eq!(site.engine.call(search(" * ")).unwrap_err().kind, ErrorKind::Invalid);
    let holder = Caller::Holder { lease_id: id };
    let refused = site.engine.call_as(&holder, search("international")).unwrap_err();
    assert_eq!(refused.kind, ErrorKind::Forbidden);
}

#[test]
fn a_row_has_its_own_denials_and_the_least_that_an_ancestor_has_left() {
    let site = Site::new();
    let budget = json!({"budget": {"cost_usd": 5}});
    let root = site.root(budget.clone());
    let worker = site.lease(Some(root), budget).lease_id;
    site.engine.call(Spend { lease_id: root, steps: 0, tokens: 0, cost_usd: 5.0 }).unwrap();
    site.use_tool(worker);
    site.check(worker, ActionKind::Host, "evil.example");
    site.refusal(Some(worker), json!({"allow": 7}));

    let first = |parent| {
        let request = ListLeases { parent, denials: true, ..ListLeases::default() };
        site.engine.call(request).unwrap().leases.remove(0)
    };
    let listed = first(Some(root));
    assert_eq!((listed.limits.cost_usd, listed.spent.cost_usd), (Some(5.0), 0.0));
    assert_eq!((listed.left.cost_usd, listed.denials), (Some(0.0), Some(2)));
    assert_eq!(first(None).denials, Some(0));
}
