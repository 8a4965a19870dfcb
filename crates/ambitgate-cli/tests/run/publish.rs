//! `--publish`: a way in, from this machine's loopback.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use ambitgate_testkit::{Outcome, skip, tool};
use serde_json::json;

use crate::fixture::{Session, User};

/// Runs Python code that prints `ready`. Returns the addresses that the journal has for its ports.
fn serve(user: &User, flags: &str, code: &str) -> (Session, Vec<String>) {
    let mut session = Session::start(user.confined(flags, &["python3", "-u", "-c", code]));
    assert_eq!(session.line(), "ready");
    let published = user.journal().into_iter().filter(|record| record["kind"] == "lease.published");
    (session, published.map(|record| record["address"].as_str().unwrap().into()).collect())
}

#[test]
fn a_published_port_is_recorded_and_reaches_the_server_inside_until_the_run_ends() {
    let user = User::new();
    let code = "
import socket
server = socket.create_server(('localhost', 5173))
print('ready')
for _ in range(2):
    with server.accept()[0] as client: client.sendall(b'x' * 3_000_000)
input()";
    let (mut session, addresses) =
        serve(&user, "--publish 0:5173 --publish 0:5174 --read **", code);
    let fetch = |address| TcpStream::connect(address)?.read_to_end(&mut Vec::new());
    assert!(addresses[0].starts_with("127.0.0.1:"));
    for _ in 0..2 {
        assert_eq!(fetch(&addresses[0]).unwrap(), 3_000_000);
        assert_eq!(fetch(&addresses[1]).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    }
    session.proceed();
    session.finish().exits(0).says(&format!("port 5173 is published at {}", addresses[0]));
    user.run(&["journal", "verify"]).exits(0);
}

#[test]
fn a_port_that_cannot_or_must_not_be_published_stops_the_run() {
    let (user, taken) = (User::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port();
    let run = |flags: &str| user.sh("", &format!("--write ** {flags}"), "echo > ran").exits(125);
    run(&format!("--publish {port}")).says(&format!("--publish HOST_PORT:{port}"));
    run("--publish 0:61080").says("the proxy's");
    run("--publish 0:80 --advisory").says("cannot be used with");
    for text in ["0", "80:0", "65536", "0.0.0.0:80:80", "http"] {
        run(&format!("--publish {text}")).says("HOST_PORT:PORT");
    }
    user.manifest("parent.json", json!({"commands": ["sh"]}), json!({"budget": {"depth": 1}}));
    let nested = ["ambitgate", "run", "--publish", "0:80", "--", "sh", "-c", ":"];
    Outcome::of(&mut user.confined("parent.json", &nested)).exits(126).says("--publish is refused");
    assert!(!user.path("ran").exists());
    assert!(!user.journal().iter().any(|record| record["kind"] == "lease.published"));
}

#[test]
fn playwright_takes_a_screenshot_of_a_published_dev_server() {
    let Some(python) = tool("playwright/bin/python") else { return };
    if Command::new("chromium").arg("--version").output().is_err() {
        return skip("there is no chromium on PATH");
    }
    let user = User::new();
    user.write("index.html", "<link rel=stylesheet href=style.css><h1>Confined</h1>");
    user.write("style.css", "h1 { width: 123px; height: 45px; margin: 0 }");
    let code = "
import http.server
server = http.server.ThreadingHTTPServer(('localhost', 5173), http.server.SimpleHTTPRequestHandler)
print('ready')
server.serve_forever()";
    let (_session, addresses) = serve(&user, "--publish 0:5173 --read **", code);
    let browse = "
import shutil, struct, sys
from playwright.sync_api import sync_playwright
quiet = ['--disable-gpu', '--disable-background-networking', '--no-proxy-server',
         '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1']
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which('chromium'), args=quiet).new_page()
    page.set_default_timeout(120_000)
    page.goto('http://' + sys.argv[1])
    png = page.locator('h1').screenshot()
    print(page.inner_text('h1'), png[1:4].decode(), *struct.unpack('>II', png[16:24]))";
    let shot = Outcome::of(Command::new(python).args(["-c", browse, &addresses[0]])).exits(0);
    assert_eq!(shot.stdout, "Confined PNG 123 45\n");
    assert_eq!(user.recorded("deny"), [""; 0]);
}
