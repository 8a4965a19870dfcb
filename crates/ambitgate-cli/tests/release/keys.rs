use std::os::unix::fs::PermissionsExt as _;
use std::process::Command;

use ambitgate_testkit::{Outcome, tool};

use crate::{BUILD, home, read, run, words};

#[test]
fn keygen_never_overwrites_either_file() {
    let home = home();
    run(&home, "release keygen --out keys/v1.2").exits(0).says("keys/v1.2.pub");
    let mode = |name| home.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("keys/v1.2.key"), mode("keys/v1.2.pub")), (0o600, 0o644));
    let key = read(&home, "keys/v1.2.key");
    run(&home, "release keygen --out keys/v1.2").exits(2).says("never replaced");
    assert_eq!(read(&home, "keys/v1.2.key"), key);

    home.write("other.pub", "someone's");
    run(&home, "release keygen --out other").exits(2).says("other.pub");
    assert!(!home.path("other.key").exists());
    run(&home, "release keygen --out keys/").exits(2).says("is a folder");
}

#[test]
fn a_password_is_never_assumed() {
    let home = home();
    let mut keygen = home.command(&words("release keygen --out k"));
    Outcome::of(keygen.env_remove("COSIGN_PASSWORD")).exits(2).says("set COSIGN_PASSWORD");
    Outcome::of(keygen.env("COSIGN_PASSWORD", "secret")).exits(0);
    run(&home, &format!("{BUILD} --key k.key")).exits(2).says("k.key: the password does not");
    assert!(!home.path("out").exists());
}

#[test]
fn an_unsigned_release_is_signed_later() {
    let home = home();
    run(&home, "release keygen --out k").exits(0);
    run(&home, BUILD).exits(0).says("unsigned");
    run(&home, "release verify out --key k.pub").exits(3);
    run(&home, "release sign out --key k.pub").exits(2).says("the `.key` file");
    run(&home, "release sign out --key awskms:///alias/docs").exits(2).says("cosign sign-blob");
    run(&home, "release sign docs/a.md --key k.key").exits(2).says("docs/a.md");
    run(&home, "release sign out --key k.key --signature ./k.key").exits(2).says("would replace");
    run(&home, "release sign out --key k.key").exits(0);
    run(&home, "release verify out --key k.pub").exits(0);
}

#[test]
fn keys_and_releases_pass_both_ways_between_us_and_cosign() {
    const FILES: &str = "--bundle out/manifest.sigstore.json out/manifest.json";
    let offline = [
        (
            "cosign2",
            "--tlog-upload=false",
            "--offline --new-bundle-format --trusted-root root.json",
        ),
        ("cosign3", "--signing-config no-log.json --trusted-root root.json", ""),
    ];
    for (version, to_sign, to_verify) in offline {
        let Some(program) = tool(&format!("{version}/bin/cosign")) else { continue };
        let home = home();
        let cosign = |line: &str| {
            let mut cosign = Command::new(&program);
            cosign.args(words(line)).current_dir(home.path("")).env_clear();
            let done = Outcome::of(cosign.env("HOME", home.root()).env("COSIGN_PASSWORD", ""));
            let Outcome { stdout, stderr, .. } = done.exits(0);
            assert!(!(stdout + &stderr).contains("deprecated"), "{version} {line}: {stderr}");
        };
        cosign("signing-config create --out no-log.json");
        cosign("trusted-root create --out root.json");
        cosign("generate-key-pair --output-key-prefix theirs");
        run(&home, &format!("{BUILD} --key theirs.key")).exits(0);
        cosign(&format!("verify-blob --key theirs.pub --insecure-ignore-tlog {to_verify} {FILES}"));

        run(&home, "release keygen --out ours").exits(0);
        run(&home, BUILD).exits(0);
        cosign(&format!("sign-blob -y --key ours.key {to_sign} {FILES}"));
        run(&home, "release verify out --key ours.pub").exits(0);
    }
}
