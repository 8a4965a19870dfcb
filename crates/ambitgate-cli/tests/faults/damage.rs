//! Files that were cut short, lost or corrupted.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ambitgate_testkit::Outcome;
use ambitgate_testkit::release::{FRESH, manifest};
use fastrand::Rng;

use crate::{GATE, Site};

#[test]
fn a_half_written_release_never_passes_and_the_whole_one_does() {
    let (site, mut rng) = (Site::new(), Rng::with_seed(7));
    site.signer.publish_dated(
        &site.path("release"),
        manifest("r0", &[("a.md", FRESH)]),
        "2020-01-01T00:00:00Z",
    );
    site.json(1, &GATE);
    site.signer.publish_dated(
        &site.path("release"),
        manifest("r1", &[("a.md", FRESH)]),
        "2020-01-02T00:00:00Z",
    );
    for path in files_under(&site.path("release")) {
        let whole = fs::read(&path).unwrap();
        for length in [
            0,
            rng.usize(..whole.len()),
            rng.usize(..whole.len()),
            whole.trim_ascii_end().len() - 1,
        ] {
            fs::write(&path, &whole[..length]).unwrap();
            site.json(2, &GATE);
        }
        fs::write(&path, whole).unwrap();
    }
    site.json(0, &GATE);
    site.assert_intact(&[]);
}

#[test]
fn no_damage_to_a_home_revives_a_lease_a_budget_or_a_release() {
    let (site, mut rng) = (Site::new(), Rng::with_seed(8));
    let (revoked, spent) = (site.lease(), site.lease());
    site.json(0, &GATE);
    let superseded = site.path("superseded");
    copy(&site.path("release"), &superseded);
    site.signer.publish(&site.path("release"), manifest("r2", &[("a.md", FRESH)]).to_string());
    site.json(1, &GATE);
    copy(&superseded, &site.path("release"));
    site.json(0, &["lease", "spend", &spent, "--steps", "200"]);
    site.json(0, &["lease", "revoke", &revoked, "--reason", "test"]);
    let (whole, records) =
        (site.path("whole"), site.json(0, &["journal", "verify"])["records"].clone());
    copy(&site.home(), &whole);

    let files = files_under(&site.home());
    for round in 0..files.len() * 12 {
        copy(&whole, &site.home());
        let path = &files[round % files.len()];
        let mut bytes = fs::read(path).unwrap();
        // Most of a database is padding, so a flip is aimed at what was written.
        let written = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0));
        let at = rng.choice(written).unwrap_or_default();
        match round / files.len() {
            0 => fs::remove_file(path).unwrap(),
            1..4 => fs::write(path, &bytes[..at]).unwrap(),
            _ => {
                bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= 1 << rng.u8(..8));
                fs::write(path, bytes).unwrap();
            }
        }
        let what = format!("{} at byte {at}, in round {round}", path.display());
        let verified = site.run(&["journal", "verify", "--json"]);
        assert!(
            verified.status != Some(0) || verified.json()["records"] == records,
            "silent loss: {what}"
        );
        for args in [
            &["lease", "check", &revoked, "--tool", "Read"][..],
            &["lease", "check", &spent, "--tool", "Read"],
            &GATE,
        ] {
            let outcome = site.run(args);
            assert!(matches!(outcome.status, Some(1 | 2)), "{what}: {args:?}: {outcome:?}");
        }
    }
}

fn copy(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    Outcome::of(Command::new("cp").arg("-a").args([from, to])).exits(0);
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .collect();
    files.sort();
    files
}
