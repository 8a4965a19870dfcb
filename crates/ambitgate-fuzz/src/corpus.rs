//! The files of a corpus, each read by a survey of a folder around it, and index exports.

use std::fs;

use ambitgate_core::context::Manifest;
use ambitgate_core::{Digest, json};
use ambitgate_corpus::index::{Export, Rewrite};
use ambitgate_corpus::{Options, Release, Survey, When, parse_period};
use ambitgate_testkit::release::candidate;
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use crate::context::{now, release};
use crate::{Target, round_trip, seeds};

pub const FRONT_MATTER: Target = Target {
    name: "front-matter",
    seeds: || {
        seeds([
            "---\nowner: &o [a, 'b']\nreviewed: 2026-12-01\nmax_age: 6 months\nx: *o\n---\nText",
            "---\nfreshness: {owner: a}\nclaims:\n  days: 30\nprecedence: 1,000\ncritical: no\n...",
            "+++\nowner = 'a'\nexpires = 2027-06-01\nstatus = 'Approved'\ntrust = 'trusted'\n+++\n",
        ])
    },
    run: |bytes| survey("page.md", bytes),
};

pub const COMMENT: Target = Target {
    name: "freshness-comment",
    seeds: || {
        seeds([
            "# Leave\n<!-- freshness: { owner: 'web' reviewed: '2026-12-25' } -->",
            "```\n<!-- freshness: {} -->\n```\n`a` <!--* Freshness: owner: “é” reviewed: x *-->",
        ])
    },
    run: |bytes| survey("page.md", bytes),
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
    run: |bytes| survey("CODEOWNERS", bytes),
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
    run: |bytes| survey("register.csv", bytes),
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
    run: |bytes| survey("ambitgate.toml", bytes),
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
        let Ok(before) = Export(bytes).audit(&manifest, now()) else { return };
        assert_eq!(before.chunks, before.admitted + before.denied + before.unstamped);
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        let Ok((_, rewrite)) = Rewrite::prepare(file.path(), &manifest, now(), u64::MAX) else {
            return;
        };
        rewrite.commit().unwrap();
        let after = Export(&*fs::read(&file).unwrap()).audit(&manifest, now()).unwrap();
        assert_eq!((after.restamp, after.delete), (0, 0));
        assert!((before.admitted..=before.admitted + before.restamp).contains(&after.admitted));
    },
};

/// Whatever the file says, a release lists only owned, unexpired sources, and the gate can read it.
fn survey(name: &str, contents: &[u8]) {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("hr")).unwrap();
    fs::write(folder.path().join("hr/pay.md"), "Bands").unwrap();
    fs::write(folder.path().join(name), contents).unwrap();
    let options = Options {
        owner: Some("docs".into()),
        max_age: "1y".parse().ok(),
        reviewed: "2026-12-01".parse().ok(),
        ..Options::default()
    };
    let Ok(survey) = Survey::take(folder.path(), &options, now(), |_| ()) else { return };
    assert!(survey.sources().iter().all(|it| it.expires_at >= now() && !it.owner.is_empty()));
    if let Ok(release) = Release::of(&survey) {
        assert!(json::parse(release.manifest()).is_ok());
        assert!(Manifest::parse(release.manifest()).is_ok());
    }
}
