//! The files of a corpus, each read by a survey of a corpus around it, and index exports.

use std::fs;

use ambitgate_core::Digest;
use ambitgate_core::context::Manifest;
use ambitgate_corpus::index::{Export, ManifestRef, Rewrite};
use ambitgate_corpus::{Document, InMemory, Options, Release, When, parse_period};
use ambitgate_testkit::release::candidate;
use ambitgate_testkit::workbook::{self, CompressionMethod};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::context::{now, release};
use crate::{Target, round_trip, seeds};

pub const FRONT_MATTER: Target = Target {
    name: "front-matter",
    seeds: || {
        seeds([
            "---\nowner: &o [a, 'b']\nreviewed: 2026-12-01\nmax_age: 6 months\nx: *o\n---\nText",
            "---\nfreshness: {owner: a}\nclaims:\n  days: 30\nprecedence: 1,000\ncritical: no\n...",
            "+++\nowner = 'a'\nexpires = 2027-06-01\nstatus = 'Approved'\ntrust = 'trusted'\n+++\n",
            "{\n\"owner\": [\"a\"], \"draft\": false, \"claims\": {\"days\": 30}\n}\nText",
            ";;;\n\"status\": \"final\"\n;;;\n",
        ])
    },
    run: page,
};

pub const COMMENT: Target = Target {
    name: "freshness-comment",
    seeds: || {
        seeds([
            "# Leave\n<!-- freshness: { owner: 'web' reviewed: '2026-12-25' } -->",
            "```\n<!-- freshness: {} -->\n```\n`a` <!--* Freshness: owner: “é” reviewed: x *-->",
        ])
    },
    run: page,
};

pub const DATE: Target = Target {
    name: "date",
    seeds: || {
        let dates = ["27/10/2026", "March 1st, 2027 at 9:30 pm UTC", "2027-03-01t10:00:00+01:00"];
        seeds(dates.into_iter().chain(["1.3.27", "2027年3月1日", "every 6 months", "180-days"]))
    },
    run: |bytes| {
        round_trip::<When>(bytes);
        if let Ok(period) = parse_period(&String::from_utf8_lossy(bytes)) {
            assert!(period.after(now()) >= now());
        }
    },
};

pub const CODEOWNERS: Target = Target {
    name: "codeowners",
    seeds: || seeds(["* @all # rest\r\n/hr/ @a, @b\n^[Docs][2] @c\n**/*.md\n!a\\ b[1].md\n"]),
    run: |codeowners| survey(InMemory { codeowners, ..InMemory::default() }),
};

pub const REGISTER: Target = Target {
    name: "register",
    seeds: || {
        seeds([
            "Path,Owner,Status,Last Reviewed Date\nhr/pay.md,\"A, B\",Approved,27/10/2026\n",
            "\u{feff}Title\r\n\r\nId;Next Review Date;Claims\r\nx;2027-06-01;\"a=1; b=2\"\r\n",
            "Path\tPrecedence\tCritical\n.\\HR\\Pay.md\t1.0E+03\tyes\n",
        ])
    },
    run: register,
};

/// A whole file, or else a sheet's XML, with the shared strings and the styles each after a NUL.
/// Those are packed here, since a zip's checksums would turn nearly every edit away.
pub const WORKBOOK: Target = Target {
    name: "workbook",
    seeds: || {
        let merges = r#"<mergeCells><mergeCell ref="C2:C3"/></mergeCells>"#;
        let sheet = workbook::sheet("Path,Owner,Next Review\nhr/pay.md,a,46500\nb,,1e9", merges);
        let shared = r#"<worksheet><sheetData><row><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>
            <row r="9"><c t="b"><v>1</v></c><c t="e"><v>#N/A</v></c><c r="XFD9" s="0"><v>7</v></c>
            </row></sheetData></worksheet>"#;
        let strings = "<sst><si><t>Path</t></si><si><r><t>Status</t></r></si></sst>";
        let styles = r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="d/m/yy"/></numFmts>
            <cellXfs><xf numFmtId="164"/></cellXfs></styleSheet>"#;
        let whole = workbook::workbook(r#"date1904="1""#, std::slice::from_ref(&sheet));
        seeds([whole, sheet.into(), [shared, strings, styles].join("\0").into()])
    },
    run: |bytes| {
        if bytes.starts_with(b"PK") {
            return register(bytes);
        }
        let (text, mut parts) = (String::from_utf8_lossy(bytes), workbook::parts("", &["".into()]));
        let names = ["xl/worksheets/0.xml", "xl/sharedStrings.xml", "xl/styles.xml"];
        parts.extend(names.map(String::from).into_iter().zip(text.split('\0').map(String::from)));
        register(&workbook::pack(&parts, CompressionMethod::Stored));
    },
};

pub const SETTINGS: Target = Target {
    name: "corpus-settings",
    seeds: || {
        seeds([
            "date_order = 'day-first'\n[defaults]\nowner = 'a'\nreviewed = '1/12/2026'\n",
            "[status_words]\nlive = 'approved'\n[[rule]]\npath = ['hr/*.{md,txt}', '[a-z]']\n\
             max_age = '1y'\nclaims = { days = 30 }\nprecedence = 2\n",
        ])
    },
    run: |settings| survey(InMemory { settings, ..InMemory::default() }),
};

/// A rewritten export has nothing left to restamp or delete.
pub const EXPORT: Target = Target {
    name: "index-export",
    seeds: || {
        let stamp = json!({
            "ambitgate_source_id": "a.md",
            "ambitgate_source_content_sha256": Digest::of("a.md"),
            "ambitgate_context_release_id": "r0",
        });
        seeds([
            format!("{}\r\n{}\n", candidate("r0", "a.md"), candidate("r1", "old.md")),
            json!({"id": 7, "vector": [0.5], "payload": {"metadata": stamp}}).to_string(),
            json!({"id_": "n", "meta": stamp, "_node_content": json!({"metadata": stamp}).to_string()})
                .to_string(),
        ])
    },
    run: |bytes| {
        let manifest = Manifest::parse(release().as_bytes()).unwrap();
        let manifest = ManifestRef::new(&manifest, Digest::of(release()));
        let Ok(before) = Export(bytes).audit(manifest, now()) else { return };
        assert_eq!(before.chunks, before.admitted + before.denied + before.unstamped);
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        let Ok((_, rewrite)) = Rewrite::prepare(file.path(), manifest, now(), u64::MAX) else {
            return;
        };
        rewrite.commit().unwrap();
        let after = Export(&*fs::read(&file).unwrap()).audit(manifest, now()).unwrap();
        assert_eq!((after.restamp, after.delete), (0, 0));
        assert!((before.admitted..=before.admitted + before.restamp).contains(&after.admitted));
    },
};

fn page(bytes: &[u8]) {
    let sources = vec![Document { id: "page.md", content: bytes, stated: Vec::new() }];
    survey(InMemory { sources, ..InMemory::default() });
}

fn register(register: &[u8]) {
    survey(InMemory { register, ..InMemory::default() });
}

/// Whatever the files say, a release lists only owned, unexpired sources, and the gate can read it.
fn survey(mut corpus: InMemory<'_>) {
    if corpus.sources.is_empty() {
        corpus.sources.push(Document { id: "hr/pay.md", content: b"Bands", stated: Vec::new() });
    }
    let options = Options {
        owner: Some("docs".into()),
        max_age: "1y".parse().ok(),
        reviewed: "2026-12-01".parse().ok(),
        ..Options::default()
    };
    let Ok(survey) = corpus.survey(&options, now()) else { return };
    assert!(survey.sources().iter().all(|it| it.expires_at >= now() && !it.owner.is_empty()));
    if let Ok(release) = Release::of(&survey) {
        assert!(Manifest::parse(release.manifest()).is_ok());
    }
}
