//! `proxy` as a process, with Python's own HTTP client.

use std::fs;
use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use ambitgate_testkit::lease::manifest;
use ambitgate_testkit::{Outcome, TestHome};
use serde_json::{Value, json};

const FETCH: &str = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())";

fn home() -> TestHome {
    TestHome::new(env!("CARGO_BIN_EXE_ambitgate"))
}

#[test]
fn a_real_client_gets_through_with_a_token_in_its_proxy_url() {
    let (home, server) = (home(), TcpListener::bind("127.0.0.1:0").unwrap());
    let origin = format!("http://{}", server.local_addr().unwrap());
    home.run(&["init"]).exits(0);
    fs::write(home.home().join("policy.toml"), format!("providers = [{origin:?}]")).unwrap();
    let manifest = manifest(json!({"allow": {"hosts": ["127.0.0.1"]}}));
    home.write("agent.json", manifest.to_string());
    let lease = home.run(&["lease", "issue", "agent.json", "--quiet"]).exits(0).stdout;
    let token = home.run(&["lease", "token", lease.trim()]).exits(0).stdout;

    let mut command = home.command(&["--json", "proxy", "--listen", "127.0.0.1:0"]);
    let mut proxy = command.stdout(Stdio::piped()).spawn().unwrap();
    let started = BufReader::new(proxy.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let started: Value = serde_json::from_str(&started).unwrap();
    std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        BufReader::new(&client).lines().map(Result::unwrap).find(String::is_empty);
        client.write_all(b"HTTP/1.0 200 OK\r\n\r\nhello").unwrap();
    });
    let fetch = |password: &str, url: &str| {
        let through = format!("http://agent:{password}@{}", started["address"].as_str().unwrap());
        let mut python = Command::new("python3");
        python.args(["-c", FETCH, url]).env("no_proxy", "").env("NO_PROXY", "");
        Outcome::of(python.env("http_proxy", &through).env("https_proxy", &through))
    };
    let wrong = fetch("wrong", &origin);
    let (allowed, denied) = (fetch(token.trim(), &origin), fetch(token.trim(), "https://bad.test"));
    proxy.kill().and_then(|()| proxy.wait()).unwrap();
    wrong.exits(1).says("407");
    allowed.exits(0).says("hello");
    denied.exits(1).says("403 Forbidden (ambitgate: host_not_granted)");
}

#[test]
fn wrong_settings_are_explained() {
    let (home, taken) = (home(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    home.run(&["proxy", "--listen", &address]).exits(2).says("cannot listen on");
    home.run(&["proxy", "--listen", "3128"]).exits(2).says("ADDRESS:PORT");
    let mut command = home.command(&["proxy", "--listen", &address]);
    let outcome = Outcome::of(command.env("HTTPS_PROXY", "socks5://me:secret@proxy.test"));
    assert!(!outcome.exits(2).says("HTTPS_PROXY").stderr.contains("secret"));
}
