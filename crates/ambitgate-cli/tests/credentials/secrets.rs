//! Where a secret comes from, and where it never is.

use std::fs;
use std::os::unix::fs::symlink;

use ambitgate_testkit::Outcome;
use serde_json::json;

use crate::site::{ACCEPTED, KEY, Site};

const FETCH: &str = r#"curl -sS "$URL/?key=$API_KEY""#;

#[test]
fn nothing_in_the_sandbox_has_the_key_even_if_the_user_passes_it() {
    let Some(site) = Site::new(&[]) else { return };
    site.manifest(&["api"], json!({}));
    // The pattern is not the key, so the search cannot find itself.
    let pattern = KEY.replacen('0', "[0]", 1);
    let places = "/proc/[0-9]*/environ /proc/[0-9]*/cmdline /run/ambitgate /tmp .";
    let script =
        format!("{FETCH} > answer; echo $API_KEY $COPY; grep -rsl '{pattern}' {places} || true");
    let copy = format!("COPY=Bearer {KEY}");
    let run = [
        "run",
        "agent.json",
        "--env",
        "URL",
        "--env",
        "API_KEY",
        "--env",
        &copy,
        "--",
        "sh",
        "-c",
        &script,
    ];
    let stand_in = "ambitgate-stand-in-for-api-0000000000000000";
    assert_eq!(
        Outcome::of(&mut site.ambitgate(&run)).exits(0).stdout,
        format!("{stand_in} Bearer {stand_in}\n")
    );
    assert_eq!(fs::read_to_string(site.path("answer")).unwrap().trim(), ACCEPTED);

    site.manifest(&[], json!({}));
    Outcome::of(&mut site.ambitgate(&run)).says("/environ");
    site.finish();
}

#[test]
fn a_file_is_a_source_that_no_lease_can_read() {
    let Some(site) = Site::new(&[]) else { return };
    let file = site.write("token.txt", format!("{KEY}\n"));
    symlink(&file, site.root().join("user/link")).unwrap();
    for named in [file.to_str().unwrap(), "~/link"] {
        site.policy(&format!("env = 'API_KEY'\nfile = {named:?}"), "");
        site.manifest(&["api"], json!({}));
        Outcome::of(site.sh_command(FETCH).env_remove("API_KEY")).exits(0).says(ACCEPTED);
        for held in [&["api"][..], &[]] {
            site.manifest(held, json!({}));
            assert!(!site.sh("cat token.txt").exits(1).says("protected").stdout.contains(KEY));
        }
    }
}

#[test]
fn a_command_is_a_source_that_the_workspace_cannot_replace() {
    let Some(site) = Site::new(&[]) else { return };
    site.manifest(&["api"], json!({}));
    site.outside("printf '#!/bin/sh\\necho from-the-workspace' > printenv; chmod +x printenv");
    let path = format!("{}:.:/usr/bin:/bin", site.path("").display());
    for command in ["'printenv OPENAI_API_KEY'", "['printenv', 'OPENAI_API_KEY']"] {
        site.policy(&format!("env = 'API_KEY'\ncommand = {command}"), "");
        Outcome::of(site.sh_command(FETCH).env_remove("API_KEY").env("PATH", &path))
            .exits(0)
            .says(ACCEPTED);
    }
}

#[test]
fn a_secret_that_cannot_be_had_stops_the_run_and_is_not_shown() {
    let Some(site) = Site::new(&[]) else { return };
    site.manifest(&["api"], json!({}));
    for (source, expected) in [
        ("env = 'UNSET'", "credential:api: UNSET is not set"),
        ("env = 'A'\nfile = '~/absent'", "no such file"),
        ("env = 'A'\ncommand = 'echo $API_KEY >&2; exit 3'", "exit status: 3"),
        ("env = 'A'\ncommand = 'echo $API_KEY; echo notes'", "one line"),
    ] {
        site.policy(source, "");
        let refused = site.sh("echo started").exits(125).says(expected);
        assert!(refused.stdout.is_empty() && !refused.stderr.contains(KEY));
    }
}

#[test]
fn a_nested_run_has_the_credential_only_if_its_own_lease_does() {
    let Some(site) = Site::new(&[]) else { return };
    site.manifest(&["api"], json!({}));
    site.write("fetch.sh", FETCH);
    let nested = "ambitgate run --host api.test --command sh --command curl --read '**' --env URL";
    site.sh(&format!("{nested} --tool credential:api -- sh fetch.sh")).exits(0).says(ACCEPTED);
    let without = format!("{nested} --env API_KEY -- curl -sSk $URL/?key=$API_KEY");
    site.sh(&without).exits(0).says("wrong key");
    let roots = site.sh(&format!("{nested} -- sh -c 'echo $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS'"));
    assert_eq!(roots.stdout.trim(), site.root().join("ca.pem").to_str().unwrap());
    site.manifest(&[], json!({}));
    site.sh(&format!("{nested} --tool credential:api -- sh -c 'test -z \"$API_KEY\"'")).exits(0);
}

#[test]
fn learn_holds_only_the_credentials_that_it_is_given() {
    let Some(site) = Site::new(&[]) else { return };
    let learn = "--json learn --out learned.json --env URL --credential api -- sh -c";
    let mut learn = site.ambitgate(&Vec::from_iter(learn.split(' ')));
    let learned = Outcome::of(learn.arg(FETCH)).exits(0).says(ACCEPTED).json();
    assert_eq!(learned["manifest"]["allow"]["tools"], json!(["credential:api", "run"]));
}
