//! `proxy` as a process, with Python's own HTTP client.

use std::fs;
use std::io::{BufRead as _, BufReader, Write as _};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use ambitgate_testkit::lease::manifest;
use ambitgate_testkit::postgres::Postgres;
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
fn tunnels_outlive_a_restart_of_the_database_and_close_in_a_longer_outage() {
    let Some(database) = Postgres::start() else { return };
    let (home, server) = (home(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (origin, url) = (server.local_addr().unwrap(), database.url());
    let run = |line: &[&str]| home.run(&[&["--store", &url], line].concat()).exits(0).stdout;
    run(&["init"]);
    fs::write(home.home().join("policy.toml"), format!("providers = ['http://{origin}']")).unwrap();
    home.write("agent.json", manifest(json!({"allow": {"hosts": ["127.0.0.1"]}})).to_string());
    let lease = run(&["lease", "issue", "agent.json", "--quiet"]);
    let token = run(&["lease", "token", lease.trim()]);
    std::thread::spawn(move || {
        for client in server.incoming().flatten() {
            std::thread::spawn(move || std::io::copy(&mut &client, &mut &client));
        }
    });
    let mut command =
        home.command(&["--store", &url, "--json", "proxy", "--listen", "127.0.0.1:0"]);
    let mut proxy = command.stdout(Stdio::piped()).spawn().unwrap();
    let started = BufReader::new(proxy.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let started: Value = serde_json::from_str(&started).unwrap();

    let ask = || {
        let client = TcpStream::connect(started["address"].as_str().unwrap()).unwrap();
        let token = format!("Proxy-Authorization: Bearer {}", token.trim());
        write!(&client, "CONNECT {origin} HTTP/1.1\r\nHost: {origin}\r\n{token}\r\n\r\n").unwrap();
        client
    };
    let status = |client: &TcpStream| {
        let head =
            BufReader::new(client).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        head.collect::<String>().get(9..12).map(String::from)
    };
    let next_line = |client: &TcpStream| BufReader::new(client).lines().next().and_then(Result::ok);
    let echoes = |mut client: &TcpStream| {
        client.write_all(b"\x01 ping\n").is_ok() && next_line(client).is_some()
    };
    let checks = std::panic::catch_unwind(|| {
        let old = ask();
        assert!(status(&old).unwrap() == "200" && echoes(&old));
        database.stop();
        let new = ask();
        database.resume();
        assert!(status(&new).unwrap() == "200" && echoes(&new) && echoes(&old));

        database.stop();
        assert_eq!(next_line(&old), None);
        assert_ne!(status(&ask()).as_deref(), Some("200"));
        database.resume();
        ambitgate_testkit::eventually("a tunnel", || status(&ask()).filter(|it| it == "200"));
    });
    proxy.kill().and_then(|()| proxy.wait()).unwrap();
    checks.unwrap();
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
