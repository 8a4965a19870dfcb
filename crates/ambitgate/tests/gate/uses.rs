//! Which model calls held a source, the bundle that proves it, and the searches around them.

use ambitgate::evidence::{Bundle, Export, Key, ListUses, Log, MakeBundle};
use ambitgate::gate::Assemble;
use ambitgate::{Digest, Time};
use ambitgate_journal::LogVerifier;
use fastrand::Rng;

use super::*;

const SOURCES: [&str; 2] = ["a.md", "b.md"];
const CORPORA: [&str; 2] = ["docs", "wiki"];

impl Site {
    /// Both corpora have the sources of [`first`].
    fn with_corpora() -> Self {
        let site = Self::new();
        CORPORA.iter().for_each(|name| _ = site.activate("release", Some(name), false).unwrap());
        site
    }

    fn decided(&self, corpus: &str, request_id: &str, candidates: Value) -> EvidenceId {
        let (corpus, request_id) = (Some(corpus.into()), Some(request_id.into()));
        let asked = GateRequest { corpus, request_id, ..request(candidates) };
        self.engine.call(asked).unwrap().evidence().unwrap().id
    }

    /// The id of the record, and whether the call was accepted.
    fn send(&self, decision: EvidenceId, sources: &[&str]) -> (EvidenceId, bool) {
        let chunk_ids = sources.iter().map(|source| format!("{source}#0")).collect();
        let call = self.engine.call(Assemble::new(decision, chunk_ids, Digest::of("prompt")));
        call.map(|call| (call.evidence.id, call.refusal.is_none())).unwrap()
    }

    fn log_keys(&self) -> Vec<LogVerifier> {
        vec![self.engine.call(Key {}).unwrap().key.parse().unwrap()]
    }
}

fn uses_of(source_id: &str) -> ListUses {
    ListUses { source_id: source_id.into(), ..ListUses::default() }
}

#[test]
fn every_page_of_every_window_is_what_a_plain_join_gives() {
    let (site, mut random) = (Site::with_corpora(), Rng::with_seed(21));
    let (mut decisions, mut calls) = (Vec::new(), Vec::new());
    let some =
        |random: &mut Rng| Vec::from_iter(SOURCES.into_iter().filter(|_| random.u8(..3) > 0));
    for _ in 0..100 {
        let (corpus, mut sources) = (random.choice(CORPORA).unwrap(), some(&mut random));
        sources.extend((random.u8(..8) == 0).then_some("old.md"));
        decisions.push((site.decided(corpus, "q", chunks("r1", &sources)), corpus));
        for _ in 0..random.usize(..4) {
            // Most calls follow the last decision, and some one of long before.
            let back = if random.bool() { 0 } else { random.usize(..decisions.len()) };
            let (decision, corpus) = decisions[decisions.len() - 1 - back];
            let sent = some(&mut random);
            let (id, accepted) = site.send(decision, &sent);
            calls.extend(accepted.then_some((id, corpus, sent)));
        }
    }
    let times = Vec::from_iter(site.engine.call(Log::default()).unwrap().iter().map(|it| it.at));
    let mut nonempty = 0;
    for _ in 0..40 {
        let source = random.choice(SOURCES).unwrap();
        let corpus = random.choice(CORPORA).filter(|_| random.bool());
        let mut ends = [(); 2].map(|()| *random.choice(&times).unwrap());
        ends.sort();
        let [since, until] = ends.map(|end| random.bool().then_some(end));
        let window = since.unwrap_or(Time::MIN)..=until.unwrap_or(Time::MAX);
        let expected = calls.iter().rev().filter(|(id, own, sent)| {
            sent.contains(&source)
                && corpus.is_none_or(|corpus| corpus == *own)
                && window.contains(&times[id.index() as usize])
        });
        let expected = Vec::from_iter(expected.map(|(id, ..)| *id));

        let (corpus, limit) = (corpus.map(Into::into), Some(random.usize(1..20)));
        let mut query = ListUses { corpus, since, until, limit, ..uses_of(source) };
        let mut found = Vec::new();
        loop {
            let page = site.engine.call(query.clone()).unwrap();
            assert!(page.next.is_none() || Some(page.uses.len()) == limit);
            found.extend(page.uses.iter().map(|it| it.id));
            let Some(next) = page.next else { break };
            query.before = Some(next);
        }
        assert_eq!(found, expected, "{query:?}");
        nonempty += usize::from(!found.is_empty());
    }
    assert!(nonempty > 30);
}

#[test]
fn each_call_has_the_version_that_it_held() {
    let site = Site::with_corpora();
    let before = site.decided("docs", "=first", chunks("r1", &SOURCES));
    site.send(before, &["a.md"]);
    let mut edited = first();
    edited["source_states"][0]["content_sha256"] = json!(Digest::of("edited"));
    site.publish(edited);
    site.activate("release", Some("docs"), false).unwrap();
    assert!(!site.send(before, &["a.md"]).1);
    let mut candidates = chunks("r1", &["a.md"]);
    candidates[0]["source_content_sha256"] = json!(Digest::of("edited"));
    site.send(site.decided("docs", "second", candidates), &["a.md"]);

    let found = site.engine.call(ListUses { csv: true, ..uses_of("a.md") }).unwrap();
    let versions = found.uses.iter().map(|it| json!([it.request_id, it.source_content_sha256]));
    let expected = json!([["second", Digest::of("edited")], ["=first", Digest::of("a.md")]]);
    assert_eq!(Value::from_iter(versions), expected);
    let csv = found.csv.unwrap();
    let row = format!(r#","'=first","docs","a.md","{}","a.md#0","r1","#, Digest::of("a.md"));
    assert!(csv.lines().count() == 3 && csv.contains(&row), "{csv}");
    assert_eq!(site.engine.call(uses_of("b.md")).unwrap().uses, []);
}

#[test]
fn a_source_that_nothing_names_is_an_error_and_not_a_clean_audit() {
    let site = Site::with_corpora();
    assert_eq!(site.engine.call(uses_of("old.md")).unwrap().uses, []);
    for typed in ["Old.md", "docs/old.md", "odl.md"] {
        let error = site.engine.call(uses_of(typed)).unwrap_err();
        assert_eq!(
            (&*error.code, error.help.as_deref()),
            ("source_unknown", Some("did you mean `old.md`?"))
        );
    }
    let elsewhere = ListUses { corpus: Some("dosc".into()), ..uses_of("a.md") };
    assert!(site.engine.call(elsewhere).unwrap_err().reason.ends_with("in corpus `dosc`"));
}

#[test]
fn a_bundle_holds_only_for_what_happened_and_only_under_the_right_keys() {
    let (site, stranger) = (Site::with_corpora(), Site::with_corpora());
    let decision = site.decided("docs", "q", chunks("r1", &SOURCES));
    let [held, other, refused] =
        [&["a.md"][..], &["b.md"], &["a.md", "c.md"]].map(|it| site.send(decision, it).0);
    let bundle =
        site.engine.call(MakeBundle { source_id: "a.md".into(), ..<_>::default() }).unwrap();
    let (keys, signers) = (site.log_keys(), [stranger.anchor(), site.anchor()]);
    assert_eq!(bundle.check(&keys, &signers), site.engine.call(uses_of("a.md")).map(|it| it.uses));
    assert!(
        bundle.check(&stranger.log_keys(), &signers).unwrap_err().reason.contains("not signed")
    );
    assert!(bundle.check(&keys, &signers[..1]).unwrap_err().reason.contains("no given signer"));

    let claim = |bundle: &mut Bundle, id| {
        bundle.calls = vec![id];
        bundle.receipts.push(site.engine.raw_journal().prove(id).unwrap());
    };
    let edit = |text: &mut String| *text = text.replace("a.md", "b.md");
    type Edit<'a> = &'a dyn Fn(&mut Bundle);
    let edits: [(&str, Edit<'_>); 11] = [
        ("did not hold", &|it| claim(it, other)),
        ("did not hold", &|it| claim(it, refused)),
        ("did not hold", &|it| it.question.source_id = "b.md".into()),
        ("did not hold", &|it| it.question.corpus = Some("wiki".into())),
        ("outside the times", &|it| it.question.until = STALE.parse().ok()),
        ("repeated", &|it| it.calls.push(held)),
        ("proves nothing", &|it| it.calls.clear()),
        ("no receipt for the gate record", &|it| it.receipts.retain(|it| it.id != decision)),
        ("not in the checkpoint's tree", &|it| edit(&mut it.receipts[1].record)),
        ("no given signer", &|it| it.releases.values_mut().for_each(|it| it.manifest.push(' '))),
        ("is missing", &|it| it.releases.clear()),
    ];
    for (expected, edit) in edits {
        let mut edited = bundle.clone();
        edit(&mut edited);
        let error = edited.check(&keys, &signers).unwrap_err();
        assert!(error.code == "unproven" && error.reason.contains(expected), "{expected}: {error}");
    }
}

#[test]
fn a_refused_assembly_is_found_by_its_status_and_its_request() {
    let site = Site::with_corpora();
    let passed = site.decided("docs", "good", chunks("r1", &["a.md"]));
    let failed = site.decided("wiki", "bad", chunks("r1", &["a.md", "old.md"]));
    let sent = [(passed, "a.md"), (passed, "b.md"), (failed, "a.md")];
    let [accepted, stray, denied] = sent.map(|(decision, source)| site.send(decision, &[source]).0);
    let find = |status: &str, request_id: Option<&str>| {
        let (status, request_id) = (Some(status.into()), request_id.map(Into::into));
        let found = site.engine.call(Log { status, request_id, ..Log::default() }).unwrap();
        Vec::from_iter(found.iter().map(|it| it.id))
    };
    assert_eq!(find("accepted", None), [accepted]);
    assert_eq!(find("refused", None), [stray, denied]);
    assert_eq!(find("refused", Some("bad")), [denied]);

    let explain = |evidence_id| site.engine.call(Explain { evidence_id }).unwrap();
    assert!(explain(failed).record.summary.ends_with(" of corpus `wiki`"));
    let source = |id| explain(id).chunks[0].source_id.clone();
    assert_eq!([source(accepted), source(stray)], [Some("a.md".into()), None]);
}

#[test]
fn an_export_gives_what_the_log_finds_and_a_date_is_its_whole_day() {
    let site = Site::with_corpora();
    for (corpus, source) in
        [("docs", "a.md"), ("wiki", "a.md"), ("wiki", "old.md"), ("docs", "b.md")]
    {
        site.send(site.decided(corpus, source, chunks("r1", &[source])), &[source]);
    }
    let all = site.engine.call(Log::default()).unwrap();
    let [first_day, last_day] = [0, 9].map(|at| all[at].at.to_utc().date().to_string());
    let filters = [
        (json!({"since": first_day, "until": last_day}), 10),
        (json!({"until": "2001-01-01"}), 0),
        (json!({"since": all[3].at, "until": all[6].at}), 4),
        (json!({"source_id": "a.md"}), 2),
        (json!({"source_id": "a.md", "corpus": "wiki", "since": "1d"}), 1),
        (json!({"request_id": "old.md"}), 2),
        (json!({"kind": "assembly", "status": "accepted"}), 3),
    ];
    for (filter, count) in filters {
        let logged = site.engine.call(serde_json::from_value::<Log>(filter.clone()).unwrap());
        let logged = Vec::from_iter(logged.unwrap().iter().map(|it| json!(it.id)));
        let export = site.engine.call(serde_json::from_value::<Export>(filter.clone()).unwrap());
        let export = json!(export.unwrap());
        let exported = export["records"].as_array().unwrap().iter().map(|it| it["id"].clone());
        assert_eq!((Vec::from_iter(exported), logged.len()), (logged, count), "{filter}");
        assert_eq!(export["next"], Value::Null);
    }
    let backwards = Log { since: FRESH.parse().ok(), until: STALE.parse().ok(), ..Log::default() };
    assert_eq!(site.engine.call(backwards).unwrap_err().help.unwrap(), "swap them");
}

#[test]
fn a_filtered_export_and_a_bundle_go_on_past_one_page() {
    let site = Site::with_corpora();
    let decision = site.decided("docs", "q", chunks("r1", &["a.md"]));
    std::thread::scope(|scope| {
        for _ in 0..21 {
            scope.spawn(|| (0..50).for_each(|_| _ = site.send(decision, &["a.md"])));
        }
    });
    let export = |from| {
        let page =
            site.engine.call(Export { from, kind: Some("assembly".into()), ..<_>::default() });
        page.map(|page| (page.records.len(), page.next)).unwrap()
    };
    assert_eq!([export(0), export(1003)], [(1000, Some(1003)), (50, None)]);

    let question = MakeBundle { source_id: "a.md".into(), ..<_>::default() };
    let mut bundle = site.engine.call(question.clone()).unwrap();
    bundle.extend(site.engine.call(MakeBundle { before: bundle.next, ..question }).unwrap());
    assert_eq!(bundle.next, None);
    assert_eq!(bundle.check(&site.log_keys(), &[site.anchor()]).unwrap().len(), 1050);
}
