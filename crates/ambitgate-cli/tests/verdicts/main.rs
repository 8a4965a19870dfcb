//! One table of requests, and the same verdict for each from every point of enforcement.

#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "a test stops at the first surprise")]

mod points;
mod site;

use self::Request::{Command, Host, Read, Tool, Write};
use self::site::Site;

#[derive(Debug, Clone, Copy)]
enum Request {
    /// `PORT` stands for the port of the test's own server.
    Host(&'static str),
    Command(&'static str),
    Tool(&'static str),
    Read(&'static str),
    Write(&'static str),
}

/// What a client can tell without the journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Allow,
    Ask,
    Deny,
}

/// Each request with `allow`, `ask`, or the code of its denial.
const TABLE: [(Request, &str); 23] = [
    (Host("ok.test:PORT"), "allow"),
    (Host("OK.test.:PORT"), "allow"),
    (Host("a.wild.test:PORT"), "allow"),
    (Host("a.b.wild.test:PORT"), "host_not_granted"),
    (Host("BAD.wild.test.:PORT"), "host_denied"),
    (Host("ok.test:22"), "port_not_allowed"),
    (Host("0x7f000001:PORT"), "host_not_granted"),
    (Command("ls"), "allow"),
    (Command("touch"), "ask"),
    (Command("rm"), "command_not_granted"),
    (Command("mv"), "command_denied"),
    (Tool("files/echo"), "allow"),
    (Tool("files/danger"), "ask"),
    (Tool("files/Echo"), "tool_not_granted"),
    (Tool("files/secret"), "tool_not_granted"),
    (Read("src/a.ts"), "allow"),
    (Read("src/.env"), "path_denied"),
    (Read("src/link"), "path_denied"),
    (Read("notes.md"), "path_not_granted"),
    (Write("src/new.ts"), "allow"),
    (Write("src/new.js"), "path_not_granted"),
    (Write("src/.env"), "path_denied"),
    (Write("notes.md"), "path_not_granted"),
];

/// Puts the table to one point, which answers `None` for what it does not enforce.
fn agrees(rows: usize, point: impl Fn(&Site, Request) -> Option<Verdict>) {
    let site = Site::new();
    let (mut asked, mut wrong) = (0, Vec::new());
    for (request, expected) in TABLE {
        let before = site.denials().len();
        let Some(verdict) = point(&site, request) else { continue };
        asked += 1;
        let codes = site.denials().split_off(before);
        let agreed = match expected {
            "allow" => verdict == Verdict::Allow,
            "ask" => verdict == Verdict::Ask,
            code => verdict == Verdict::Deny && codes.iter().any(|recorded| recorded == code),
        };
        if !agreed {
            wrong.push(format!("{request:?}: {verdict:?} {codes:?}, not {expected}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(asked, rows);
}

#[test]
fn lease_check() {
    agrees(23, points::check);
}

#[test]
fn http() {
    agrees(23, points::http);
}

#[test]
fn the_proxy() {
    agrees(7, points::proxy);
}

#[test]
fn the_sandbox() {
    agrees(19, points::sandbox);
}

#[test]
fn the_gateway() {
    agrees(4, points::gateway);
}

#[test]
fn the_hook() {
    agrees(23, |site, request| {
        let hook = site.home.command(&["hook", "claude-code", "--lease", &site.lease]);
        points::hook(site, request, hook)
    });
}

#[test]
fn the_hook_through_a_server() {
    agrees(23, |site, request| {
        let mut hook = site.home.command(&["hook", "claude-code", "--lease", &site.lease]);
        hook.env("AMBITGATE_URL", site.server()).env("AMBITGATE_TOKEN", &site.token);
        hook.env("AMBITGATE_HOME", site.home.root().join("no home"));
        points::hook(site, request, hook)
    });
}

#[test]
fn the_hook_inside_the_sandbox() {
    agrees(21, |site, request| {
        // The kernel refuses these when the line runs.
        if matches!(request, Command("rm" | "mv")) {
            return None;
        }
        let run = ["run", "--lease", &site.lease, "--", "bash", "-c", "ambitgate hook claude-code"];
        points::hook(site, request, site.home.command(&run))
    });
}
