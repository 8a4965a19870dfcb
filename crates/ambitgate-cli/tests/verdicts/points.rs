//! A request as each point of enforcement gets it from its real clients.

use std::fs::File;
use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpStream;
use std::process::Command;
use std::thread;

use ambitgate_testkit::http::Connection;
use ambitgate_testkit::{Outcome, eventually, repository};
use serde_json::{Value, json};

use crate::site::{Process, Site};
use crate::{Request, Verdict};

pub fn check(site: &Site, request: Request) -> Option<Verdict> {
    let (kind, text) = spelled(site, request);
    let args = ["--json", "lease", "check", &site.lease, &format!("--{kind}"), &text];
    Some(decided(&site.home.run(&args).json()))
}

pub fn http(site: &Site, request: Request) -> Option<Verdict> {
    let (kind, text) = spelled(site, request);
    let body = json!({"lease_id": site.lease, kind: text});
    let answer = Connection::open(site.server()).call("lease/check", Some(&site.token), body);
    Some(decided(&serde_json::from_str(&answer.text()).unwrap()))
}

pub fn proxy(site: &Site, request: Request) -> Option<Verdict> {
    let Request::Host(host) = request else { return None };
    let (target, token) = (site.target(host), &site.token);
    let mut client = TcpStream::connect(site.proxy()).unwrap();
    write!(client, "CONNECT {target} HTTP/1.1\r\nProxy-Authorization: Bearer {token}\r\n\r\n")
        .unwrap();
    Some(allowed(first_line(client).starts_with("HTTP/1.1 200")))
}

pub fn sandbox(site: &Site, request: Request) -> Option<Verdict> {
    let script = match request {
        Request::Tool(_) => return None,
        Request::Host(host) => format!(
            r"port=${{https_proxy##*:}}; exec 3<>/dev/tcp/127.0.0.1/${{port%/}}
            printf 'CONNECT {} HTTP/1.1\r\n\r\n' >&3; read -r _ status _ <&3; [ $status = 200 ]",
            site.target(host)
        ),
        Request::Command(name) => format!("{name} --version"),
        Request::Read(path) => format!("read -r _ <{path}"),
        Request::Write(path) => format!("echo more >>{path}"),
    };
    let run = ["run", "--lease", &site.lease, "--", "bash", "-c", &script];
    let mut run = Process::start(&mut site.home.command(&run));
    Some(unless_asked(site, || run.0.try_wait().unwrap().map(|status| status.success())))
}

pub fn gateway(site: &Site, request: Request) -> Option<Verdict> {
    let Request::Tool(entry) = request else { return None };
    let (server, name) = entry.split_once('/')?;
    let mut gateway = site.home.command(&["mcp", "--lease", &site.lease, "--name", server, "--"]);
    gateway.arg("python3").arg(repository().join("crates/ambitgate-cli/tests/mcp/peers/mock.py"));
    let mut gateway = Process::start(&mut gateway);
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}});
    writeln!(gateway.0.stdin.as_mut()?, "{call}").unwrap();
    let output = gateway.0.stdout.take()?;
    let mut answer = Some(thread::spawn(|| first_line(output)));
    let served = |line: String| line.contains("\"done\"");
    Some(unless_asked(site, || answer.take_if(|it| it.is_finished())?.join().ok().map(served)))
}

pub fn hook(site: &Site, request: Request, mut hook: Command) -> Option<Verdict> {
    let (tool, input) = match request {
        Request::Host(host) => {
            ("WebFetch".into(), json!({"url": format!("http://{}/", site.target(host))}))
        }
        Request::Command(name) => ("Bash".into(), json!({"command": format!("{name} --version")})),
        Request::Tool(entry) => (format!("mcp__{}", entry.replace('/', "__")), json!({})),
        Request::Read(path) => ("Read".into(), json!({"file_path": path})),
        Request::Write(path) => ("Write".into(), json!({"file_path": path})),
    };
    let cwd = site.home.path("");
    let call = json!({"hook_event_name": "PreToolUse", "cwd": cwd, "tool_name": tool, "tool_input": input});
    let call = site.home.write("../call.json", call.to_string());
    let outcome = Outcome::of(hook.stdin(File::open(call).unwrap()));
    Some(match outcome.status {
        Some(0) if outcome.stdout.contains("\"ask\"") => Verdict::Ask,
        Some(0) => Verdict::Allow,
        Some(2) => Verdict::Deny,
        _ => unreachable!("{outcome:?}"),
    })
}

fn spelled(site: &Site, request: Request) -> (&'static str, String) {
    match request {
        Request::Host(host) => ("host", site.target(host)),
        Request::Command(name) => ("command", name.into()),
        Request::Tool(name) => ("tool", name.into()),
        Request::Read(path) => ("read", path.into()),
        Request::Write(path) => ("write", path.into()),
    }
}

fn decided(decision: &Value) -> Verdict {
    match decision["decision"].as_str().unwrap() {
        "approval_required" => Verdict::Ask,
        word => allowed(word == "allow"),
    }
}

fn allowed(yes: bool) -> Verdict {
    if yes { Verdict::Allow } else { Verdict::Deny }
}

/// Waits until `succeeded` knows. A request that waits for a person is rejected, and must then fail.
fn unless_asked(site: &Site, mut succeeded: impl FnMut() -> Option<bool>) -> Verdict {
    let mut asked = false;
    let succeeded = eventually("the request to end", || {
        asked |= site.reject_pending();
        succeeded()
    });
    if asked && !succeeded { Verdict::Ask } else { allowed(succeeded) }
}

fn first_line(reader: impl std::io::Read) -> String {
    BufReader::new(reader).lines().next().unwrap().unwrap()
}
