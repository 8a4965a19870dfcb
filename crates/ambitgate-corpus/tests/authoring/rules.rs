//! CODEOWNERS, ambitgate.toml, critical sources and precedence.

use std::fs;

use serde_json::{Value, json};

use crate::{Corpus, assert_has, utf16};

fn owners(corpus: &Corpus) -> Vec<String> {
    corpus.survey().sources().iter().map(|source| source.owner.clone()).collect()
}

#[test]
fn the_last_matching_line_of_codeowners_wins() {
    let lines = "# Owners\n* @all\n/hr/ @hr hr@example.com # both\n*.pdf\t@print\n/hr/free/\n\
        /my\\ notes/[id].md @notes\n";
    for saved in [lines.into(), lines.replace('\n', "\r\n").into_bytes(), utf16(lines)] {
        let corpus = Corpus::with_defaults();
        corpus.plain(&["a.md", "hr/b.md", "hr/c.pdf", "hr/free/d.md", "my notes/[id].md"]);
        corpus.page("hr/own.md", "owner: page").write(".github/CODEOWNERS", saved);
        assert_eq!(
            owners(&corpus),
            ["@all", "@hr, hr@example.com", "@print", "docs", "page", "@notes"]
        );
    }
}

#[test]
fn in_codeowners_only_a_star_and_a_question_mark_are_wild() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["#1", "*", "a", "b1", "{a,b}"]);
    corpus.write("CODEOWNERS", "\\#1 @hash\nb? @any\n{a,b} @braces\n\\* @star\n!\n");
    assert_eq!(owners(&corpus), ["@hash", "@star", "docs", "@any", "@braces"]);
}

#[test]
fn a_gitlab_section_lends_its_owners() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["a.md", "b.md", "c.md"]);
    corpus.write("CODEOWNERS", "^[User guide][2] @guide\n*.md\nb.md @b\n!c.md\n");
    assert_eq!(owners(&corpus), ["@guide", "@b", "docs"]);
}

#[test]
fn the_repositorys_codeowners_counts_from_its_top() {
    for place in ["../.github/CODEOWNERS", "CODEOWNERS"] {
        let mut corpus = Corpus::with_defaults();
        corpus.root.set_file_name("docs");
        corpus.plain(&["hr/a.md", "../.git"]).write(place, "/docs/hr/ @inner\n/hr/ @outer\n");
        assert_eq!(corpus.outcome(), ["hr/a.md @inner 2026-04-30"]);
    }
}

#[test]
fn rules_fill_in_what_pages_leave_open_and_the_last_wins() {
    let corpus = Corpus::bare();
    corpus.plain(&["a.md", "hr/b.md", "hr/c.pdf"]).page("hr/d.md", "owner: page\nreview_in: 1y");
    corpus.write("CODEOWNERS", "/hr/ @code").write(
        "ambitgate.toml",
        "[defaults]\nowner = 'all'\nreviewed = 2025-11-01\nmax_age = '60d'\n\
         [[rule]]\npath = 'hr/'\nowner = 'hr'\nmax_age = '30d'\n\
         [[rule]]\npath = ['*.pdf', '*.doc']\nowner = 'print'\n",
    );
    let expected = [
        "a.md all 2025-12-31",
        "hr/b.md hr 2025-12-01",
        "hr/c.pdf print 2025-12-01",
        "hr/d.md page 2026-11-01",
    ];
    assert_eq!(corpus.outcome(), expected);
    assert_eq!(corpus.survey().notes(), ["no source matches the rule for `*.doc`"]);
}

#[test]
fn nothing_lifts_a_source_above_its_rule_and_no_rule_lifts_a_draft() {
    let corpus = Corpus::with_defaults();
    corpus.page("in/a.md", "trust: authoritative").page("in/ok/b.md", "status: draft");
    corpus.plain(&["in/ok/c.md", "old/d.md"]).write("register.csv", "Path,Status\nold/d.md,live");
    corpus.write(
        "ambitgate.toml",
        "[[rule]]\npath = 'in/'\ntrust = 'untrusted'\n[[rule]]\npath = 'old/'\nstatus = 'archived'\n\
         [[rule]]\npath = 'in/ok/'\ntrust = 'trusted'\nstatus = 'approved'\n",
    );
    let expected = [
        "in/ok/c.md docs 2026-04-30",
        "in/a.md: untrusted",
        "in/ok/b.md: draft",
        "old/d.md: archived",
    ];
    assert_eq!(corpus.outcome(), expected);
}

#[test]
fn a_team_names_its_own_words() {
    let corpus = Corpus::with_defaults();
    corpus.page("a.md", "status: gültig").page("b.md", "status: ✗").page("c.md", "trust: Tier 4");
    assert_has(&corpus.objection("a.md").detail, &["`gültig`", "[status_words]"]);
    corpus.write(
        "ambitgate.toml",
        "[status_words]\n'Gültig' = 'approved'\n'✓' = 'approved'\n'✗' = 'draft'\n\
         [trust_words]\n'tier 4' = 'untrusted'",
    );
    assert_eq!(corpus.outcome(), ["a.md docs 2026-04-30", "b.md: draft", "c.md: untrusted"]);
}

#[test]
fn a_mistake_in_the_settings_is_placed() {
    for (settings, problem) in [
        ("\nregistr = 'a'", "line 2: unknown field `registr`"),
        ("date_order = 'dmy'", "line 1: unknown variant `dmy`"),
        ("[defaults]\ncritical = true", "line 2: unknown key `critical`"),
        ("[[rule]]\npath = 'a'\ncritcal = true", "line 3: unknown key `critcal`"),
        ("[[rule]]\npath = 'a'\nmax_age = 180", "line 3: `max_age`: `180` is not a length"),
        ("\n[[rule]]\nowner = 'a'", "line 2: a rule needs a `path`"),
        ("[[rule]]\npath = 'a[b'", "line 1: `a[b`: `[` is never closed"),
        ("[[rule]]\npath = '*.{md,txt'", "`{` is never closed"),
        (&format!("[[rule]]\npath = '{}'", "{a,b}".repeat(7)), "at most 64 alternatives"),
        ("[[rule]]\npath = '*.{pdf}'", "write one choice without braces"),
        ("[[rule]]\npath = 'hr\\old'", "use `/` between folders"),
        ("[[rule]]\npath = 'a'\ntrust = ''", "line 3: `trust` is empty"),
        ("[defaults]\nowner = hr", "line 2"),
    ] {
        let failure = Corpus::with_defaults().write("ambitgate.toml", settings).failure();
        assert_has(&failure, &["ambitgate.toml", problem]);
    }
}

#[test]
fn leaving_out_a_critical_source_fails_the_build() {
    let rule = "[[rule]]\npath = 'a.md'\ncritical = true";
    let corpus = Corpus::with_defaults();
    corpus.plain(&["a.md", "b.md"]).write("ambitgate.toml", rule).release();
    corpus.page("a.md", "critical: false\nexpires: 2025-01-01");
    assert_has(&corpus.failure(), &["critical", "`a.md` (due 2025-01-01"]);
    fs::remove_file(corpus.root.join("a.md")).unwrap();
    assert_has(&corpus.failure(), &["critical", "`a.md` (no source matches"]);

    for (name, text) in [
        ("a.md", "---\ncritical: true\nstatus: draft\n---\n"),
        ("a.md", "---\ncritical: very\n---\n"),
        ("a.md", "---\ntitle: One: two\ncritical: true\n---\n"),
        ("register.csv", "Path,Critical\na.md,Yes"),
    ] {
        let failure = Corpus::with_defaults().plain(&["b.md"]).write(name, text).failure();
        assert_has(&failure, &["critical", "`a.md`"]);
    }
}

#[test]
fn an_empty_release_fails_with_the_remedy_for_most_sources() {
    let corpus = Corpus::bare();
    assert_has(&corpus.failure(), &["no source is eligible", "no files"]);
    corpus.plain(&["a.md", "b.md"]).page("c.md", "status: draft");
    assert_has(&corpus.failure(), &["no source is eligible", "`--owner`"]);
}

#[test]
fn the_highest_precedence_wins_and_a_tie_fails() {
    let corpus = Corpus::with_defaults();
    corpus.page("faq.md", "claims: {refund_days: 14, currency: EUR}");
    corpus.page("old.md", "claims: {refund_days: 7}\nprecedence: 99\nstatus: archived");
    corpus
        .plain(&["terms.pdf"])
        .write("register.csv", "Path,Claims\nterms.pdf,refund_days=30; currency=EUR");
    assert_has(&corpus.failure(), &["`refund_days` is `14` in `faq.md` and `30` in `terms.pdf`"]);

    corpus.write("ambitgate.toml", "[[rule]]\npath = '*.pdf'\nprecedence = 10").publish("out");
    let policy = fs::read(corpus.folder.path().join("out/precedence-policy.json")).unwrap();
    let policy: Value = serde_json::from_slice(&policy).unwrap();
    let expected = json!({
        "value": "30", "source_id": "terms.pdf", "precedence": 10,
        "overruled": [{"value": "14", "source_id": "faq.md", "precedence": 0}],
    });
    assert_eq!(policy["claims"]["refund_days"], expected);
    assert_eq!(policy["schema_version"], "ambitgate.precedence-policy.v1");
    assert_eq!(corpus.release().overruled().len(), 1);
}

#[test]
fn a_page_cannot_outrank_its_rule() {
    let corpus = Corpus::with_defaults();
    corpus
        .page("a.md", "precedence: 99")
        .write("ambitgate.toml", "[[rule]]\npath = '*'\nprecedence = 1");
    assert_eq!(corpus.source("a.md").precedence, 1);
}

#[test]
fn the_manuals_settings_and_register_build() {
    let manual =
        fs::read_to_string(ambitgate_testkit::repository().join("docs/releases.md")).unwrap();
    let block =
        |kind| manual.split(&format!("```{kind}\n")).nth(1).unwrap().split("```").next().unwrap();
    let mut corpus = Corpus::bare();
    corpus.now = "2026-12-01T00:00:00Z".parse().unwrap();
    corpus.write("ambitgate.toml", block("toml")).write("meta/reviews.xlsx", block("csv"));
    let key = ambitgate_signing::SigningKey::generate().unwrap().public_key();
    corpus
        .plain(&["policies/travel.pdf", "uploads/a.md"])
        .write("../keys/ingest.pub", key.to_pem());
    let expected = [
        "policies/travel.pdf finance 2027-10-27",
        "wiki:4711 it 2027-05-02",
        "/legal/*.pdf: missing",
        "/security/incidents.md: missing",
        "uploads/a.md: untrusted",
    ];
    assert_eq!(corpus.outcome(), expected);
}
