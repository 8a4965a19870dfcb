//! The audit and the plan, with no store.

use ambitgate_core::context::{Candidate, Candidates, Reason};
use ambitgate_corpus::index::{Action, Auditor, Chunk, IndexError, ManifestRef, Plan, Planner};

use crate::{EXPIRED, FRESH, digest, now, release};

/// A chunk's id, source id, digest and release id.
type Row = [String; 4];

fn row(id: &str, source_id: &str, text: &str, release_id: &str) -> Row {
    [id.into(), source_id.into(), digest(text), release_id.into()]
}

fn chunk([id, source_id, source_content_sha256, context_release_id]: &Row) -> Chunk<'_> {
    Chunk { id, source_id, source_content_sha256, context_release_id, ..Chunk::default() }
}

fn plan(manifest: ManifestRef<'_>, rows: &[Row], confirmed: u64) -> Result<Plan, IndexError> {
    let mut planner = Planner::new(manifest, now()).unwrap();
    rows.iter().try_for_each(|row| planner.visit(chunk(row)).map(drop))?;
    planner.finish(confirmed)
}

/// Each step's action, with the chunk or else the source that it names.
fn steps(manifest: ManifestRef<'_>, rows: &[Row]) -> Vec<(Action, String)> {
    let plan = plan(manifest, rows, u64::MAX).unwrap();
    let steps = plan.steps().unwrap().map(Result::unwrap);
    steps.map(|step| (step.action, step.chunk_id.unwrap_or(step.source_id))).collect()
}

fn denied_by_the_gate(manifest: ManifestRef<'_>, rows: &[Row]) -> Vec<String> {
    let candidates = rows.iter().map(|row| Candidate::from_row(row.each_ref().map(String::as_str)));
    let denials = manifest.denials(&Candidates::new(candidates).unwrap(), now());
    denials.into_iter().map(|denial| denial.chunk_id).collect()
}

#[test]
fn a_deleted_page_that_is_still_indexed_fails_and_is_deleted() {
    let manifest = release("r2", &[("kept.md", "kept", FRESH)]);
    let rows = [row("1", "kept.md", "kept", "r2"), row("2", "gone.md", "gone", "r2")];
    assert_eq!(denied_by_the_gate(manifest, &rows), ["2"]);
    assert_eq!(steps(manifest, &rows), [(Action::Delete, "2".into())]);
}

#[test]
fn of_two_versions_side_by_side_the_old_one_fails_and_only_it_is_deleted() {
    let manifest = release("r2", &[("a.md", "new", FRESH)]);
    let rows = [row("old", "a.md", "old", "r1"), row("new", "a.md", "new", "r2")];
    assert_eq!(denied_by_the_gate(manifest, &rows), ["old"]);
    assert_eq!(steps(manifest, &rows), [(Action::Delete, "old".into())]);
}

#[test]
fn a_chunk_is_restamped_only_where_source_and_digest_both_match() {
    let manifest = release(
        "r2",
        &[("a/guide.md", "same", FRESH), ("b/guide.md", "edited", FRESH), ("moved.md", "m", FRESH)],
    );
    let rows = [
        row("same", "a/guide.md", "same", "r1"),
        row("edited", "b/guide.md", "same", "r1"),
        row("renamed", "old-name.md", "m", "r1"),
    ];
    let expected = [
        (Action::Restamp, "same"),
        (Action::Delete, "edited"),
        (Action::Delete, "renamed"),
        (Action::Reingest, "b/guide.md"),
        (Action::Add, "moved.md"),
    ];
    assert_eq!(steps(manifest, &rows), expected.map(|(action, name)| (action, name.into())));
}

#[test]
fn a_digest_is_never_backfilled_and_a_strangers_chunk_is_never_deleted() {
    let manifest = release("r2", &[("a.md", "a", FRESH)]);
    let rows = [["ours", "a.md", "", ""], ["theirs", "", "", ""], ["haystack", "3f9c", "", ""]];
    let rows = rows.map(|row| row.map(String::from));
    let expected = [(Action::Delete, "ours".into()), (Action::Reingest, "a.md".into())];
    assert_eq!(steps(manifest, &rows), expected);
    let plan = plan(manifest, &rows, 1).unwrap();
    assert_eq!((plan.audit().unstamped, plan.audit().denied), (3, 0));
    assert!(plan.audit().has_failing_chunks());
}

#[test]
fn an_expired_source_fails_but_keeps_its_chunks_for_a_renewal() {
    let rows = [row("1", "a.md", "a", "r1")];
    let overdue = plan(release("r1", &[("a.md", "a", EXPIRED)]), &rows, 0).unwrap();
    assert_eq!(overdue.audit().reasons, [(Reason::SourceStateExpired, 1)].into());
    assert_eq!((overdue.audit().delete, overdue.audit().restamp), (0, 0));
    assert_eq!(steps(release("r1", &[("a.md", "a", FRESH)]), &rows), []);
}

#[test]
fn a_partial_listing_is_refused_until_its_deletes_are_confirmed() {
    let names = Vec::from_iter((0..100).map(|n| format!("{n}.md")));
    let mut rows = Vec::from_iter(names.iter().map(|name| row(name, name, name, "r1")));
    // Other people's chunks in the same store do not count toward the whole.
    rows.resize(1000, Row::default());
    let listing = |count| {
        release("r2", &Vec::from_iter(names[..count].iter().map(|name| (&**name, &**name, FRESH))))
    };
    assert_eq!(plan(listing(75), &rows, 0).unwrap().audit().delete, 25);
    for confirmed in [0, 25] {
        let error = plan(listing(74), &rows, confirmed).unwrap_err();
        assert!(matches!(error, IndexError::MassDelete { deleted: 26, chunks: 100 }));
        assert!(error.help().unwrap().contains("--confirm-delete 26"));
    }
    assert_eq!(plan(listing(74), &rows, 26).unwrap().audit().delete, 26);
}

#[test]
fn findings_stop_growing_but_counts_stay_exact() {
    let manifest = release("r1", &[("a.md", "a", FRESH)]);
    let mut auditor = Auditor::new(manifest, now()).unwrap();
    for n in 0..3000 {
        auditor.visit(chunk(&row(&n.to_string(), &format!("{}.md", n % 1500), "", "r1")));
    }
    let audit = auditor.finish();
    assert_eq!((audit.denied, audit.findings.len(), audit.not_itemised), (3000, 1000, 1000));
    assert!(audit.findings.iter().all(|finding| finding.chunks == 2));
}

#[test]
fn the_audit_agrees_with_the_gate_and_any_part_of_a_plan_leaves_the_rest() {
    let mut random = fastrand::Rng::with_seed(5);
    let names = ["a", "b", "c", "d", "e"];
    for _ in 0..300 {
        let mut pick = |options: &[&'static str]| *random.choice(options).unwrap();
        let sources =
            names[..4].iter().map(|name| (*name, pick(&["1", "2"]), pick(&[FRESH, EXPIRED])));
        let manifest = release("r2", &Vec::from_iter(sources));
        let mut rows =
            Vec::from_iter((0..12).map(|n| {
                row(&n.to_string(), pick(&names), pick(&["1", "2"]), pick(&["r1", "r2"]))
            }));
        let audit = plan(manifest, &rows, u64::MAX).unwrap().audit().clone();
        assert_eq!(audit.denied as usize, denied_by_the_gate(manifest, &rows).len());
        assert_eq!(audit.admitted + audit.denied, 12);

        let for_chunks = |rows: &[Row]| {
            let mut steps = steps(manifest, rows);
            steps.retain(|(action, _)| matches!(action, Action::Restamp | Action::Delete));
            steps
        };
        let mut left = for_chunks(&rows);
        while !left.is_empty() {
            let (action, id) = left.remove(random.usize(..left.len()));
            let at = rows.iter().position(|row| row[0] == id).unwrap();
            match action {
                Action::Restamp => rows[at][3] = "r2".into(),
                _ => drop(rows.remove(at)),
            }
            assert_eq!(for_chunks(&rows), left);
        }
        let synced = plan(manifest, &rows, 0).unwrap();
        assert!(synced.audit().reasons.keys().all(|it| *it == Reason::SourceStateExpired));
    }
}
