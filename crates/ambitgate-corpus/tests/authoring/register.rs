//! Registers saved as text.

use ambitgate_core::Digest;

use crate::{Corpus, assert_has, utf16};

pub const CLEAN: &str = "Path,Owner,Status,Last Reviewed Date,Next Review Date
hr/leave.md,Personál,Approved,2025-10-27,2026-04-15
hr/pay.md,Finance,Approved,2025-10-01,2026-03-02
old.md,Finance,Archived,2024-01-05,2025-01-05
";

/// The files that [`CLEAN`] lists, with `register` beside the corpus.
pub fn with_register(register: impl AsRef<[u8]>) -> Corpus {
    let mut corpus = Corpus::bare();
    corpus.plain(&["hr/leave.md", "hr/pay.md", "old.md"]).write("../register", register);
    corpus.options.register = Some(corpus.root.join("../register"));
    corpus
}

fn respelled(dates: [&str; 6]) -> String {
    let iso = ["2025-10-27", "2026-04-15", "2025-10-01", "2026-03-02", "2024-01-05", "2025-01-05"];
    iso.iter().zip(dates).fold(CLEAN.into(), |text: String, (iso, date)| text.replace(iso, date))
}

#[test]
fn a_register_gives_owners_dates_and_status() {
    let expected =
        ["hr/leave.md Personál 2026-04-15", "hr/pay.md Finance 2026-03-02", "old.md: archived"];
    assert_eq!(with_register(CLEAN).outcome(), expected);
}

#[test]
fn a_register_as_people_save_it_gives_the_same_manifest() {
    let clean = with_register(CLEAN).release();
    let (header, body) = CLEAN.split_once('\n').unwrap();
    let saved = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('á', "a\u{301}"),
        format!(
            "Documents, by owner\nExported on 2025-11-01,,,,\n\n{CLEAN}Total,,,3,3\nEnd of list\n"
        ),
        CLEAN.replace('\n', "\n,,,,\n\n"),
        format!("{CLEAN}{CLEAN}"),
        format!("{}\n{body}", header.to_uppercase()),
        format!("{}\n{body}", header.to_lowercase().replace(' ', "_")),
        CLEAN.replace("Approved", "APPROVED").replace("hr/", ".\\HR\\"),
        CLEAN.lines().map(|line| format!(",ID,{line},\"a\nb\",\n")).collect(),
        respelled(["27/10/2025", "15/04/2026", "01/10/2025", "02/03/2026", "5/1/2024", "5/1/2025"]),
        respelled(["10/27/25", "4/15/26", "10/1/25", "3/2/26", "1/5/24", "1/5/25"]),
        respelled(["27.10.2025", "15-Apr-26", "\"Oct 1, 2025\"", "46083", "20240105", "2025/1/5"]),
    ];
    for bytes in saved.map(String::into_bytes).into_iter().chain([utf16(CLEAN)]) {
        let shown = String::from_utf8_lossy(&bytes);
        assert!(with_register(&bytes).release().manifest() == clean.manifest(), "{shown}");
    }
}

#[test]
fn a_date_that_its_column_does_not_settle_is_not_guessed() {
    let register = "Path,Owner,Next Review\nhr/pay.md,a,03/04/2026\n";
    let detail = with_register(register).objection("hr/pay.md").detail;
    assert_has(&detail, &["register row 2, `Next Review`", "`03/04/2026`", "`date_order`"]);

    let mixed = format!("{register}hr/leave.md,a,13/04/2026\nold.md,a,04/13/2026\n");
    assert_eq!(with_register(mixed).outcome()[2], "hr/pay.md: ambiguous_date");
    let hinted = register.replace("Review", "Review (MM/DD/YYYY)");
    assert_eq!(with_register(hinted).outcome()[0], "hr/pay.md a 2026-03-04");
    let corpus = with_register(register);
    corpus.write("ambitgate.toml", "date_order = 'day-first'");
    assert_eq!(corpus.outcome()[0], "hr/pay.md a 2026-04-03");
}

#[test]
fn one_unreadable_date_leaves_out_one_source_even_with_defaults() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["hr/leave.md", "hr/pay.md", "old.md"]);
    corpus.write("register.csv", CLEAN.replace("2025-10-01", "Q4").replace('\n', "\n\n"));
    assert_eq!(corpus.ids(), ["hr/leave.md"]);
    let detail = corpus.objection("hr/pay.md").detail;
    assert_eq!(detail, "register row 5, `Last Reviewed Date`: `Q4` is not a date");
}

#[test]
fn the_register_overrides_front_matter_and_a_review_there_keeps_the_digest() {
    let corpus = Corpus::bare();
    corpus.page("a.md", "owner: old\nstatus: draft\nlast_reviewed: never\nreview_in: 1 month");
    let register = |date| format!("path,owner,status,last reviewed\na.md,new,approved,{date}");
    corpus.write("register.csv", register("2025-11-01"));
    assert_eq!(corpus.outcome(), ["a.md new 2025-12-01"]);
    let before = corpus.source("a.md");
    corpus.write("register.csv", register("2025-11-10"));
    assert_eq!(corpus.outcome(), ["a.md new 2025-12-10"]);
    assert_eq!(corpus.source("a.md").content_sha256, before.content_sha256);
}

#[test]
fn a_source_need_not_be_a_file() {
    let (corpus, digest) = (Corpus::with_defaults(), Digest::of("page"));
    let upper = digest.to_string().to_uppercase();
    let rows = format!(
        "Path,Id,Digest\n,TICKET-7,sha256:{upper}\nhttps://wiki.example//a,,{digest}\n\
         ,TICKET-8,abc\ndeleted.md,DOC-1,{digest}\n"
    );
    corpus.write("register.csv", rows);
    assert_eq!(corpus.ids(), ["TICKET-7", "https://wiki.example//a"]);
    assert_eq!(corpus.source("TICKET-7").content_sha256, digest);
    assert_eq!(corpus.outcome()[2..], ["TICKET-8: unreadable_metadata", "deleted.md: missing"]);
}

#[test]
fn a_digest_beside_a_path_pins_what_was_reviewed() {
    let corpus = Corpus::with_defaults();
    corpus
        .plain(&["a.md"])
        .write("register.csv", format!("Path,SHA-256\na.md,{}", Digest::of("a.md")));
    assert_eq!(corpus.ids(), ["a.md"]);
    assert_eq!(corpus.write("a.md", "edited").outcome(), ["a.md: changed_since_review"]);
}

#[test]
fn rows_that_cannot_be_trusted_leave_their_source_out() {
    let repeated = format!("{CLEAN}HR/pay.md,Finance,Archived,2025-10-01,2026-03-02\n");
    assert_has(&with_register(repeated).objection("hr/pay.md").detail, &["rows 3 and 5 disagree"]);
    let shifted = CLEAN.replace("Finance,Approved", "Finance, EU,Approved");
    assert_has(&with_register(shifted).objection("hr/pay.md").detail, &["row 3", "more cells"]);
    let outside = format!("{CLEAN}../register,Finance,Approved,2025-10-01,2026-03-02\n");
    assert_has(&with_register(outside).objection("../register").detail, &["no such file"]);
}

#[test]
fn a_register_that_cannot_be_read_stops_the_build_with_the_cause() {
    for (bytes, parts) in [
        (&b""[..], ["is empty", "export it again"]),
        (b"Name,Team\na.md,hr", ["has no header", "`Owner`"]),
        (b"Path,Owner\na.md,caf\xe9", ["not UTF-8", "CSV UTF-8"]),
        (b"Path,Status\na.md,\"live\nold.md,archived", ["row 2", "never closed"]),
        (b"Path,Status,status\n", ["two columns", "`status`"]),
        (b"Path,Owner,Review Date\n", ["`Review Date`", "`Next Review Date`"]),
        (b"PK\x03\x04 and no more", ["not a readable xlsx", "save it again"]),
        (b"\xd0\xcf\x11\xe0", ["old or password-protected", "xlsx"]),
    ] {
        assert_has(&with_register(bytes).failure(), &parts);
    }
}

#[test]
fn what_is_passed_over_is_noted() {
    let survey = with_register("Path,Owner,Last Reviewd\nPolicies\n,hr,\n").survey();
    let expected = [
        "the register's columns `Last Reviewd` are not read",
        "register row 3 names no source",
        "register row 2, `Policies`, is not a source",
    ];
    assert_eq!(survey.notes(), expected);
}

#[test]
fn a_register_is_never_a_source_but_another_table_is() {
    let mut corpus = Corpus::with_defaults();
    corpus.plain(&["a.md"]).write("register.csv", "Risk,Owner\nFlood,Facilities\n");
    assert_eq!(corpus.ids(), ["a.md", "register.csv"]);
    assert_has(&corpus.survey().notes()[0], &["`register.csv` is taken for a document"]);
    corpus.write("register.csv", "Path,Owner\na.md,usual\n");
    assert_eq!(corpus.outcome(), ["a.md usual 2026-04-30"]);
    assert_has(&corpus.write("Register.CSV", "Path,Owner\n").failure(), &["second register"]);
    corpus.write("meta/list.csv", "Path,Owner\na.md,configured\n");
    corpus.write("ambitgate.toml", "register = 'meta/list.csv'");
    assert_eq!(corpus.outcome(), ["a.md configured 2026-04-30"]);
    corpus.write("named.csv", "Path,Owner\na.md,named\n");
    corpus.options.register = Some(corpus.root.join("meta/../named.csv"));
    assert_eq!(corpus.outcome(), ["a.md named 2026-04-30"]);
}

#[test]
fn numbers_and_intervals_are_read_as_spreadsheets_show_them() {
    let register = |cell| format!("Path;Precedence;Review interval (months)\na.md;{cell};2");
    let corpus = Corpus::with_defaults();
    corpus.plain(&["a.md"]);
    for cell in ["1000", "1,000", "1\u{a0}000", "1000.0", "1.0E+03"] {
        let source = corpus.write("register.csv", register(cell)).source("a.md");
        assert_eq!(
            (source.precedence, &*source.expires_at.to_string()),
            (1000, "2026-01-01T00:00:00Z")
        );
    }
    for cell in ["1.000", "1,5", "1.5", "NaN", "inf"] {
        assert_eq!(
            corpus.write("register.csv", register(cell)).outcome(),
            ["a.md: unreadable_metadata"]
        );
    }
}

#[test]
fn a_draft_is_out_under_any_heading() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["in.md", "out.md"]);
    for (headings, inside, outside, reason) in [
        ("Approval Status", "Approved", "Draft", "draft"),
        ("Approval Status", "Approved", "Pending approval", "draft"),
        ("Doc. Status", "Issued", "1 - Draft", "draft"),
        ("Workflow state", "Published", "On hold", "unreadable_metadata"),
        ("Status,Approval Status", "Active,Approved", "Active,Draft", "draft"),
        ("Lifecycle Phase", "In production", "Retired", "archived"),
        ("State,Stage", "Ohio,", "Utah,DRAFT", "draft"),
        ("Stand", "Final", "Superseded", "archived"),
        ("Approved?", "2025-10-01", "No", "draft"),
        ("Status,Active", "Approved,yes", "Approved,no", "archived"),
        ("Owner,Obsolete", "hr,", "hr,x", "archived"),
        ("Status,Translation Status", "Approved,Pending", ",Draft", "draft"),
        ("Title,Is Draft", "Draft contracts,0", "Leave,1", "draft"),
    ] {
        corpus.write("register.csv", format!("Path,{headings}\nin.md,{inside}\nout.md,{outside}"));
        assert_eq!(corpus.ids(), ["in.md"], "{headings}");
        assert_eq!(corpus.reasons("out.md"), [reason], "{headings}");
    }
}

#[test]
fn a_column_that_only_may_be_a_status_lets_no_draft_in() {
    let corpus = Corpus::with_defaults();
    corpus.page("a.md", "draft: true").write("register.csv", "Path,State\na.md,Active");
    assert_eq!(corpus.reasons("a.md"), ["draft"]);
}

#[test]
fn a_register_that_came_out_empty_stops_the_build() {
    let corpus = Corpus::with_defaults();
    corpus.plain(&["draft.md"]).write("register.csv", "\u{feff}\r\n");
    assert_has(&corpus.failure(), &["register.csv: is empty"]);
}
