//! Front matter and freshness comments.

use ambitgate_core::Digest;
use ambitgate_corpus::{DateOrder, Trust};

use crate::{Corpus, assert_has, mistyped, utf16};

const STATED: &str = "---\nowner: hr\nlast_reviewed: 2025-10-01\nreview_in: 2 months\n---\nText\n";

#[test]
fn review_reminder_keys_are_read() {
    let corpus = Corpus::bare();
    let keys = "last_reviewed_on: 2025-10-01\nreview_in: 6 months\nowner_slack: '#web'";
    assert_eq!(corpus.page("a.html.md.erb", keys).outcome(), ["a.html.md.erb #web 2026-04-01"]);
}

#[test]
fn microsoft_keys_are_read_month_first_whatever_the_setting() {
    let mut corpus = Corpus::bare();
    corpus.options.date_order = Some(DateOrder::DayFirst);
    corpus.page("a.md", "ms.date: 10/27/2025\nms.update-cycle: 180-days\nms.author: web");
    corpus.page("b.md", "ms.date: 10/01/2025\nms.update-cycle: 180-days\nms.author: web");
    assert_eq!(corpus.outcome(), ["a.md web 2026-04-25", "b.md web 2026-03-30"]);
}

#[test]
fn plain_keys_are_read() {
    let corpus = Corpus::bare();
    corpus.page("a.md", "owner: hr\nlast_reviewed: 2025-10-01\nexpires: 2026-01-31\nstatus: Live");
    corpus.page("b.md", "owner: [hr, no]\nexpires: 2025-11-15T13:30:00+01:00\ntrust: official");
    assert_eq!(corpus.outcome(), ["a.md hr 2026-01-31", "b.md hr, no 2025-11-15"]);
    let second = corpus.source("b.md");
    assert_eq!(second.expires_at.to_string(), "2025-11-15T12:30:00Z");
    assert_eq!((second.trust, second.reviewed), (Trust::Authoritative, None));
}

#[test]
fn a_freshness_comment_is_read_wherever_it_stands() {
    let corpus = Corpus::with_defaults();
    let comment = "freshness: { owner: 'web' reviewed: '2025-06-25' }";
    corpus.write("a.md", format!("# A\n<!--*\n# Document freshness\n{comment}\n*-->\n"));
    corpus.write("b.html", format!("{}<!-- {comment} -->", "<p>Text</p>\n".repeat(20_000)));
    corpus.write("c.md", format!("Write `<!-- {comment} -->`, or\n```\n<!-- {comment} -->\n```\n"));
    corpus.write("d.md", format!("---\nowner: hr\n---\n<!-- {comment} -->"));
    corpus.write("e.md", "<!-- freshness: { web, June } -->");
    let expected = [
        "a.md web 2025-12-22",
        "b.html web 2025-12-22",
        "c.md docs 2026-04-30",
        "d.md hr 2025-12-22",
        "e.md: unreadable_metadata",
    ];
    assert_eq!(corpus.outcome(), expected);
}

#[test]
fn a_bom_hides_no_front_matter_and_is_part_of_the_digest() {
    let (corpus, bytes) = (Corpus::bare(), format!("\u{feff}{STATED}"));
    let source = corpus.write("a.md", &bytes).source("a.md");
    assert_eq!((source.owner.as_str(), source.content_sha256), ("hr", Digest::of(bytes)));
}

#[test]
fn a_page_states_the_same_however_it_is_saved() {
    let toml = "+++\nowner = 'hr'\nlast_reviewed = 2025-10-01\nreview_in = '2 months'\n+++\n";
    let nested = "---\nx: &o hr\nfreshness: {owner: *o, reviewed: 2025-10-01, max-age: 61d}\n...\n";
    for saved in [
        STATED.replace('\n', "\r\n").into_bytes(),
        STATED.replace('\n', "\r").into_bytes(),
        STATED.replace('\n', "  \n").into_bytes(),
        STATED.replace("owner", "Owner").replace("last_reviewed", "Last Reviewed").into_bytes(),
        STATED.replace("2025-10-01", "1 October 2025").into_bytes(),
        format!("\n\n{STATED}").into_bytes(),
        [STATED.as_bytes(), b"caf\xe9"].concat(),
        format!("{STATED}\0").into_bytes(),
        b"<!-- Freshness: owner: hr, reviewed: 2025-10-01, review_in: 61d -->".into(),
        utf16(STATED),
        toml.into(),
        nested.into(),
    ] {
        let shown = String::from_utf8_lossy(&saved);
        assert_eq!(
            Corpus::bare().write("a.md", &saved).outcome(),
            ["a.md hr 2025-12-01"],
            "{shown}"
        );
    }
}

#[test]
fn each_thing_that_is_not_eligible_has_its_reason() {
    for (front_matter, reason) in [
        ("status: Draft", "draft"),
        ("status: published\ndraft: true", "draft"),
        ("published: false", "draft"),
        ("status: deprecated", "archived"),
        ("is_archived: yes", "archived"),
        ("trust: untrusted", "untrusted"),
        ("last_reviewed: 2025-05-19", "overdue"),
        ("expires: 2025-11-15", "overdue"),
        ("expires: 2030-01-01\nreview_in: 1 week", "overdue"),
        ("last_reviewed: 2025-11-17", "future_review"),
        ("last_reviewed: 2052-11-01\nexpires: 2026-01-01", "future_review"),
        ("last_reviewed: last spring", "unreadable_date"),
        ("last_reviewed: n/a", "unreadable_date"),
        ("expires: 2026-02-30", "unreadable_date"),
        ("review_in: 6m", "unreadable_date"),
        ("last_reviewed: 10/11/2025", "ambiguous_date"),
        ("status: archivd", "unreadable_metadata"),
        ("review_date: 2020-01-01", "unreadable_metadata"),
        ("status: Ｄｒａｆｔ", "draft"),
        ("trust: low", "unreadable_metadata"),
        ("status: draft\nStatus: approved", "unreadable_metadata"),
        ("title: One: two\nstatus: draft", "unreadable_metadata"),
        ("status:draft", "unreadable_metadata"),
        ("x: &x {status: draft}\n<<: *x", "unreadable_metadata"),
        (&format!("owner: {}", "[".repeat(5000)), "unreadable_metadata"),
    ] {
        let outcome = Corpus::with_defaults().page("a.md", front_matter).outcome();
        assert_eq!(outcome, [format!("a.md: {reason}")], "{front_matter}");
    }
}

#[test]
fn nothing_stands_in_for_a_missing_owner_review_or_interval() {
    let mut corpus = Corpus::bare();
    corpus.page("a.md", "owner: TBD\nexpires: 2026-01-01");
    corpus.page("b.md", "owner: hr\nreview_in: 1 year");
    corpus.page("c.md", "owner: hr\nlast_reviewed: 2025-11-01");
    assert_eq!(corpus.outcome(), ["a.md: no_owner", "b.md: no_review_date", "c.md: no_expiry"]);
    corpus.options.max_age = Some("30d".parse().unwrap());
    assert_eq!(corpus.outcome(), ["c.md hr 2025-12-01", "a.md: no_owner", "b.md: no_review_date"]);
}

#[test]
fn a_default_review_date_is_marked_as_one() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["a.md"]).write("b.md", STATED);
    assert!(corpus.source("a.md").reviewed_by_default);
    assert!(!corpus.source("b.md").reviewed_by_default);
}

#[test]
fn an_ambiguous_date_names_the_setting_that_settles_it() {
    let corpus = Corpus::with_defaults();
    let objection = corpus.page("a.md", "last_reviewed: 10/11/2025").objection("a.md");
    assert_has(&objection.detail, &["`last_reviewed`", "2025-11-10 or 2025-10-11", "`date_order`"]);
    corpus.write("ambitgate.toml", "date_order = 'month-first'");
    assert_eq!(corpus.outcome(), ["a.md docs 2026-04-09"]);
}

#[test]
fn broken_front_matter_is_placed() {
    let corpus = Corpus::with_defaults();
    corpus.write("a.md", "\n---\nowner: hr\ntitle: One: two\n---\n");
    corpus.write("b.md", "---\nstatus: draft\n\n# Title\n");
    corpus.write("c.md", b"---\nowner: caf\xe9\n---\n");
    corpus.write("d.md", "---\rsummary: One: two\rstatus: draft\r---\r");
    assert_has(&corpus.objection("a.md").detail, &["front matter: line 4"]);
    assert_has(&corpus.objection("d.md").detail, &["front matter"]);
    assert_has(&corpus.objection("b.md").detail, &["no closing `---`"]);
    assert_has(&corpus.objection("c.md").detail, &["save the file as UTF-8"]);
}

#[test]
fn what_only_looks_like_front_matter_is_content() {
    let corpus = Corpus::with_defaults();
    corpus.write("a.md", "---\nA page that opens with a rule.\n\n---\n");
    corpus.write("b.yaml", "---\nstatus: Pending\n---\nstatus: Running\n");
    corpus.write("c.md", "# Title\n\n---\nstatus: draft\n---\n");
    corpus.page("d.md", "published: 2020-01-01\ndraft: false\nauthor: {status: away}");
    corpus.write("e.md", "---\n---\n");
    assert_eq!(corpus.ids(), ["a.md", "b.yaml", "c.md", "d.md", "e.md"]);
}

#[test]
fn no_slip_in_an_old_date_lets_a_page_in_by_the_default() {
    let (corpus, mut chance) = (Corpus::with_defaults(), fastrand::Rng::with_seed(1));
    for n in 0..1000 {
        let date = ["2020-10-27", "27 Oct 2020 14:30", "27/10/2020"][n % 3];
        corpus
            .page(&format!("{n}.md"), &format!("last_reviewed: '{}'", mistyped(date, &mut chance)));
    }
    let survey = corpus.survey();
    assert_eq!(survey.excluded().len(), 1000, "{:?}", survey.sources());
}

#[test]
fn a_draft_is_out_in_each_form_of_front_matter() {
    let forms = [
        "{\n\t\"title\": \"} \\ud83d\\ude00\",\n\t\"draft\": VALUE\n}\n\n# Leave {x}",
        "\u{feff}\r\n{\"owner\": [\"docs\"], \"Draft\": VALUE}",
        ";;;\n\"title\": \"Leave\",\n\"draft\": VALUE\n;;;\nText",
        "\"title\": \"Leave\",\n\"draft\": VALUE\n;;;\nText",
        "---json\n{\"draft\": VALUE}\n---\nText",
        "---\n{\"draft\": VALUE}\n---\nText",
        "---js\n{ draft: VALUE }\n---\nText",
        "---toml\ndraft = VALUE\n---\nText",
        "#+TITLE: Leave\n#+DRAFT: VALUE\n\nText",
    ];
    let corpus = Corpus::with_defaults();
    for form in forms {
        let name = if form.starts_with('#') { "a.org" } else { "a.md" };
        assert_eq!(
            corpus.write(name, form.replace("VALUE", "true")).reasons(name),
            ["draft"],
            "{form}"
        );
        assert!(
            corpus.write(name, form.replace("VALUE", "false")).reasons(name).is_empty(),
            "{form}"
        );
    }
}

#[test]
fn json_is_front_matter_only_at_the_top_of_a_page() {
    let corpus = Corpus::with_defaults();
    corpus.write("data.json", r#"{"status": "open", "draft": true}"#);
    corpus.write("code.md", "{{< note owner: x >}}").write("prose.md", "{a, b} is a set");
    corpus
        .write("comma.md", "{\n\"draft\": true,\n}")
        .write("twice.md", r#"{"draft": true, "draft": false}"#);
    assert_eq!(corpus.ids(), ["code.md", "data.json", "prose.md"]);
    assert_has(&corpus.objection("comma.md").detail, &["line 3: trailing comma"]);
    assert_has(&corpus.objection("twice.md").detail, &["`draft` has two values"]);
}

#[test]
fn a_page_shows_every_reason_that_keeps_it_out() {
    let corpus = Corpus::bare();
    corpus
        .page("late.md", "expires: 2025-01-01")
        .page("worst.md", "state: Draft\ntrust: untrusted");
    assert_eq!(corpus.reasons("late.md"), ["no_owner", "overdue"]);
    assert_eq!(corpus.reasons("worst.md"), ["draft", "untrusted", "no_owner", "no_review_date"]);
    assert_eq!(Vec::from_iter(corpus.survey().reasons().into_values()), [1, 2, 1, 1, 1]);
}
