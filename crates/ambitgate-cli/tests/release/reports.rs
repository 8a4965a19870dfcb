use std::fs;

use ambitgate::Digest;
use ambitgate_testkit::TestHome;

use crate::{home, json, read, run};

/// Releases `old` and `new`, built on 2025-06-01.
fn two_releases() -> TestHome {
    let home = home();
    let build = |out, register| {
        home.write("docs/register.csv", format!("Path,Owner,Status,Next Review Date\n{register}"));
        run(&home, &format!("release build docs --out {out} --at 2025-06-01")).exits(0);
    };
    ["a.md", "b.md", "c.md"].iter().for_each(|name| _ = home.write(&format!("docs/{name}"), name));
    build("old", "a.md,=hr,,2025-06-10\nb.md,it,,2025-07-01\nc.md,it,,2025-07-01");
    fs::rename(home.path("docs/b.md"), home.path("docs/d.md")).unwrap();
    build("new", "a.md,=hr,,2025-12-01\nd.md,it,,2025-07-01\nc.md,it,Archived,");
    home
}

#[test]
fn diff_lists_changes_by_owner_with_a_status_for_ci() {
    let home = two_releases();
    let expected = "\
=hr
  renewed    a.md, due 2025-12-01
it
  renamed    d.md, from b.md
  removed    c.md (archived)
1 renamed, 1 renewed, 1 removed, 0 unchanged
";
    let [old, new] =
        ["old", "new"].map(|it| Digest::of(read(&home, &format!("{it}/manifest.json"))));
    let editions = format!("from release main (edition {old:.12}) to main (edition {new:.12})\n");
    assert_eq!(run(&home, "release diff old new").exits(0).stdout, [expected, &editions].concat());
    run(&home, "release build docs --out next --at 2025-06-01 --release-id next").exits(0);
    run(&home, "release diff new next").exits(0).says("must stamp every chunk again");
    assert_eq!(json(&home, 1, "release diff old new --exit-code")["renamed"][0]["from"], "b.md");
    run(&home, "release diff new new/manifest.json --exit-code").exits(0).says("2 unchanged");
    let csv = run(&home, "release diff old new --csv").exits(0).stdout;
    assert_eq!(csv.lines().nth(1), Some(r#""'=hr","a.md","renewed","2025-12-01T00:00:00Z","","""#));
    run(&home, "release diff old docs").exits(2).says("docs/manifest.json");
}

#[test]
fn diff_does_not_pass_over_an_ingestion_key_that_is_gone() {
    let home = two_releases();
    run(&home, "release keygen --out ingest").exits(0);
    let build = "release build docs --out keyed --at 2025-06-01 --ingestion-key ingest.pub";
    run(&home, build).exits(0).says("every chunk must be signed by the ingestion key");
    let diff = run(&home, "release diff keyed new --exit-code").exits(1);
    diff.says("\nthe ingestion key is removed").says("2 unchanged");
}

#[test]
fn expiring_fails_while_anything_is_due() {
    let home = two_releases();
    run(&home, "release expiring new --at 2025-06-01")
        .exits(0)
        .says("0 due by 2025-06-15 in release main (edition ");
    let expected = "=hr\n  expired 2025-06-10  a.md\nit\n  expires 2025-07-01  b.md\n";
    run(&home, "release expiring old --at 2025-06-20").exits(1).says(expected);
    let soon = "release expiring old --at 2025-06-01 --within 9d";
    assert_eq!(json(&home, 1, soon)["expiring"][0]["owner"], "=hr");
    let csv = "owner,source_id,expires_at,expired,left_out\n\"'=hr\",\"a.md\",\"2025-06-10T00:00:00Z\",\"false\",\"\"\n";
    assert_eq!(run(&home, &format!("{soon} --csv")).exits(1).stdout, csv);

    fs::remove_file(home.path("old/sources.json")).unwrap();
    run(&home, soon).exits(1).says("(no owner)").says("owners are unknown");
}

#[test]
fn expiring_says_the_same_of_an_active_release_as_of_its_folder() {
    let home = two_releases();
    run(&home, "release keygen --out docs").exits(0);
    run(&home, "release activate old --key docs.pub").exits(3).says("`release sign`");
    run(&home, "release sign old --key docs.key").exits(0);
    run(&home, "release activate old --key docs.pub --corpus handbook").exits(0);
    let of_folder = json(&home, 1, "release expiring old --at 2025-06-20");

    fs::remove_dir_all(home.path("old")).unwrap();
    assert_eq!(json(&home, 1, "release expiring --corpus handbook --at 2025-06-20"), of_folder);
    run(&home, "release expiring").exits(3).says("corpus `default` has no release");
    run(&home, "release show").exits(3).says("name the corpus that you gave");
    run(&home, "release show --corpus hadnbook").exits(3).says("did you mean `handbook`?");
}

#[test]
fn expiring_names_the_place_in_a_page_that_could_not_be_read() {
    let home = crate::home();
    home.write("docs/b.md", "---\nstatus: archivd\n---\n");
    home.write("docs/c.md", "---\ntitle: Leave\nowner: @hr\n---\n");
    home.write("docs/d.md", "---\nlast_reviewed: soon\n---\n");
    run(&home, crate::BUILD).exits(0);
    run(&home, "release expiring out")
        .exits(0)
        .says("front matter, `status`: `archivd`")
        .says("front matter: line 3: ")
        .says("put the value in quotes")
        .says("front matter, `last_reviewed`: `soon`");
}
