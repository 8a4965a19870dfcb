//! Stand-ins and secrets, byte by byte. `api.test` is on this machine, so plain HTTP shows all.

use std::fs;
use std::io::{Read as _, Write as _};
use std::net::TcpListener;
use std::ops::Deref;

use ambitgate::approval::{Approve, ListApprovals, Reject};
use ambitgate::evidence::{Log, LogEntry, Replay, Verify};
use ambitgate::lease::{Issue, LeaseId, Revoke};
use ambitgate::token::{CreateLeaseToken, RevokeToken};
use ambitgate_proxy::{Interception, Proxy, Upstream};
use ambitgate_testkit::eventually;
use ambitgate_testkit::lease::manifest;
use base64::prelude::*;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{PUBLIC, Rig};
use crate::wire::{Wire, mirror};

const SECRET: &str = "real/key+0123456789abcdef";
const STAND_IN: &str = "ambitgate-stand-in-for-api-0000000000000000";
const MASKED: &str = "*************************";

/// A proxy for any lease's token, and a server behind `api.test` and `model.test`.
pub struct Site {
    rig: Rig,
    pub server: TcpListener,
    pub bundle: String,
    folder: TempDir,
}

/// A lease's way to the proxy.
pub struct Agent<'a> {
    site: &'a Site,
    pub lease_id: LeaseId,
    token: String,
}

impl Site {
    pub fn new() -> Self {
        Self::through(None)
    }

    pub fn through(upstream: Option<Upstream>) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("secret");
        fs::write(&file, format!("\u{feff}{SECRET}\r\n")).unwrap();
        let policy = format!(
            r#"
            allow.hosts = ["*"]
            egress.resolve = {{ "api.test" = "127.0.0.1", "model.test" = "127.0.0.1" }}
            credentials.api = {{ env = "A", file = {file:?}, hosts = ["api.test", "ok.test"] }}
            credentials.model = {{ env = "M", file = {file:?}, hosts = ["model.test"], meter = "anthropic" }}
            prices.priced = {{ input = 3, output = 15 }}"#
        );
        let hosts = ["api.test", "ok.test", "model.test"].map(|host| host.parse().unwrap());
        let interception = Interception::new(hosts.into(), Vec::new()).unwrap();
        let bundle = interception.bundle();
        let rig = Rig::under(&policy, |engine, _| {
            Proxy::for_tokens(engine).interception(Some(interception)).upstream(upstream)
        });
        Self { server: rig.listener("127.0.0.1:80"), rig, bundle, folder }
    }

    /// It holds both credentials, unless `changes` say otherwise.
    pub fn agent(&self, parent: Option<LeaseId>, mut changes: Value) -> Agent<'_> {
        changes["allow"]["hosts"] = json!(["*"]);
        if changes["allow"]["tools"].is_null() {
            changes["allow"]["tools"] = json!(["credential:api", "credential:model"]);
        }
        let workspace = Some(self.folder.path().into());
        let issue = Issue { parent, workspace, ..Issue::new(manifest(changes)) };
        let lease_id = self.engine.call(issue).unwrap().into_lease().unwrap().lease_id;
        let token = self.engine.call(CreateLeaseToken { lease_id: lease_id.to_string() });
        Agent { site: self, lease_id, token: token.unwrap().token }
    }

    pub fn log(&self, kind: &str) -> Vec<LogEntry> {
        let mut entries = self.engine.call(Log::default()).unwrap();
        entries.retain(|entry| entry.kind == kind);
        entries
    }

    /// The tables follow from the log, every decision replays, and no record has what is private.
    #[track_caller]
    pub fn audit(&self) {
        assert!(self.engine.call(Verify::default()).unwrap().valid);
        let report = self.engine.call(Replay::default()).unwrap();
        assert_eq!((report.mismatched, report.incomplete), (0, 0), "{report:?}");
        let all = json!(self.engine.call(Log::default()).unwrap()).to_string();
        assert!(!all.contains(SECRET) && !all.contains("private"), "{all}");
    }
}

impl Deref for Site {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Agent<'_> {
    /// `line` is a method and a URL. Each of `fields` ends with a line's end.
    pub fn send(&self, line: &str, fields: &str, body: &str) -> Wire {
        let (mut client, token, length) = (self.site.client(), &self.token, body.len());
        let head = format!("{line} HTTP/1.1\r\nProxy-Authorization: Bearer {token}\r\n{fields}");
        client.send(format!("{head}Content-Length: {length}\r\n\r\n{body}"));
        client
    }

    /// The client's and the server's ends of one request, and that request as it arrived.
    pub fn reach(&self, line: &str, fields: &str, body: &str) -> (Wire, Wire, String) {
        let client = self.send(line, fields, body);
        let mut server = Wire::accept(&self.site.server);
        let arrived = server.message();
        (client, server, arrived)
    }

    fn arrives(&self, query: &str, field: &str) -> String {
        let line = format!("GET http://api.test/private{query}");
        let (mut client, mut server, arrived) = self.reach(&line, &format!("{field}\r\n"), "");
        server.send("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n");
        client.answered(204);
        arrived
    }

    pub fn tunnel(&self, target: &str) -> Wire {
        let mut client = self.site.client();
        client.connect_with(target, &format!("Proxy-Authorization: Bearer {}\r\n", self.token));
        client.answered(200);
        client
    }
}

fn basic(user: &str, password: &str) -> String {
    format!("Authorization: Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

pub fn chunk(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("{:X}\r\n", bytes.as_ref().len()).as_bytes(), bytes.as_ref(), b"\r\n"].concat()
}

/// The next chunk's data, which is empty at the end.
pub fn next_chunk(wire: &mut Wire) -> String {
    let mut line = String::new();
    std::io::BufRead::read_line(&mut wire.0, &mut line).unwrap();
    let data = wire.bytes(usize::from_str_radix(line.trim(), 16).unwrap());
    assert_eq!(wire.bytes(2), b"\r\n");
    String::from_utf8(data).unwrap()
}

pub fn all_chunks(wire: &mut Wire) -> String {
    std::iter::repeat_with(|| next_chunk(wire)).take_while(|data| !data.is_empty()).collect()
}

#[test]
fn the_stand_in_is_swapped_wherever_a_credential_goes() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    let forms: [fn(&str) -> String; 8] = [
        |key| format!("Authorization: Bearer {key}"),
        |key| format!("Authorization: Token token=\"{key}\""),
        |key| format!("PRIVATE-TOKEN: {key}"),
        |key| format!("X-Honeycomb-Team: {key}"),
        |key| format!("Cookie: session={key}"),
        |key| basic("me@example.test", key),
        |key| basic(key, ""),
        |key| basic(key, "x-oauth-basic"),
    ];
    for form in forms {
        let arrived = agent.arrives("", &form(STAND_IN));
        assert!(arrived.contains(&format!("\r\n{}\r\n", form(SECRET))), "{arrived}");
    }
    let arrived = agent.arrives(&format!("?a=%20&api_key={STAND_IN}&pageToken=2"), "A: b");
    assert!(arrived.contains("?a=%20&api_key=real%2Fkey%2B0123456789abcdef&pageToken=2 "));
    let requests = site.log("lease.request");
    assert_eq!(requests.len(), forms.len() + 1);
    assert!(
        requests.iter().all(|it| it.summary == "proxy: allow GET api.test:80 with credential:api")
    );
    site.audit();
}

#[test]
fn the_secret_goes_nowhere_that_a_server_would_keep_it_and_to_no_other_host() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    for name in ["User-Agent", "X-Amz-Meta-Key", "Idempotency-Key", "X-Padded: 0123"] {
        let field = if name.contains(':') {
            format!("{name}{STAND_IN}")
        } else {
            format!("{name}: {STAND_IN}")
        };
        assert!(!agent.arrives(&format!("/{STAND_IN}?title={STAND_IN}"), &field).contains("real"));
    }
    for name in ["author_name", "assignee", "keywords"] {
        assert!(!agent.arrives(&format!("?{name}={STAND_IN}"), "A: b").contains("real"), "{name}");
    }
    assert!(!agent.arrives("", "Cookie: session=somebody").contains("somebody"));

    let field = format!("Authorization: Bearer {STAND_IN}\r\n");
    site.server(&format!("{PUBLIC}:80"), mirror);
    assert!(agent.send("GET http://other.test/", &field, "").answered(200).contains(STAND_IN));
    assert!(
        agent
            .send("GET http://ok.test/", &field, "")
            .answered(403)
            .contains("credential_needs_tls")
    );
    let other_host = agent.send("GET http://model.test/", &field, "").answered(400);
    assert!(other_host.contains("foreign_credential"));
    let child = site.agent(Some(agent.lease_id), json!({"allow": {"tools": ["credential:model"]}}));
    assert!(child.arrives("", field.trim()).contains(STAND_IN));
}

#[test]
fn any_other_credential_is_refused_before_anything_is_dialled() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    let own = format!("Authorization: Bearer {STAND_IN}");
    let cases = [
        ("", "Authorization: Bearer theirs".into()),
        ("", format!("Authorization: Bearer theirs0 {STAND_IN}")),
        ("", format!("{own}\r\nAuthorization: Bearer theirs")),
        ("", format!("{own}\r\nX_Api_Key: theirs")),
        ("", "X-Api-Key: dGhlaXJz=".into()),
        ("", basic(STAND_IN, "theirs")),
        ("", basic("theirs", "")),
        ("?access%5Ftoken=theirs", own.clone()),
        ("?a=1;key=theirs", own),
    ];
    for (query, field) in &cases {
        let mut client =
            agent.send(&format!("GET http://api.test/{query}"), &format!("{field}\r\n"), "");
        let answer = client.answered(403);
        assert!(answer.contains("foreign_credential") && !answer.contains("theirs"), "{field}");
        let name = field.rsplit('\n').next().unwrap().split(':').next().unwrap().to_lowercase();
        let place =
            if query.is_empty() { format!("header `{name}`") } else { "parameter `".into() };
        assert!(answer.contains(&place), "{answer}");
    }
    assert_eq!(site.records(), vec!["deny host api.test:80 (foreign_credential)"; cases.len()]);
    assert!(site.network.dials().is_empty());
}

#[test]
fn a_tunnel_to_the_host_carries_nothing_unread() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    agent.tunnel("api.test:80").send("\0\0\0\x08binary\r\n").answered(400);
    agent.tunnel("api.test:80").get("/", "other.test").answered(403);
    agent.tunnel("api.test:80").get("/?key=theirs", "api.test").answered(403);
    let mut misnamed = agent.tunnel("api.test:443");
    assert_eq!(misnamed.send(crate::hello::client_hello("other.test")).rest()[6], 49);
    assert!(site.network.dials().is_empty());
}

#[test]
fn an_echo_is_masked_in_the_head_across_chunks_and_in_trailers() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    let fields = "Accept-Encoding: br\r\nTE: trailers\r\n";
    let (mut client, mut server, arrived) = agent.reach("GET http://api.test/", fields, "");
    assert!(arrived.contains("Accept-Encoding: identity"));
    server.send(format!(
        "HTTP/1.1 401 {SECRET}\r\nX-Seen: {SECRET}\r\nSet-Cookie: session=1\r\nTrailer: X-Last\r\n\
         Transfer-Encoding: chunked\r\n\r\n"
    ));
    let head = client.answered(401);
    assert!(head.contains(MASKED) && !head.contains("real") && !head.contains("session"), "{head}");
    server.send(chunk(format!("bad key {}", &SECRET[..10])));
    assert_eq!(next_chunk(&mut client), "bad key ");
    server.send(chunk(format!("{}!", &SECRET[10..])));
    assert_eq!(next_chunk(&mut client), format!("{MASKED}!"));
    server.send(format!("0\r\nX-Last: {SECRET}\r\n\r\n"));
    assert_eq!(client.message(), format!("0\r\nX-Last: {MASKED}\r\n\r\n"));
}

#[test]
fn a_compressed_answer_is_searched_or_refused() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    let text = format!("{} {SECRET} real", "x".repeat(3 << 20));
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    let answer = |coding: &str| {
        let (client, mut server, _) = agent.reach("GET http://api.test/", "", "");
        let length = gzip.len();
        let fields =
            format!("Content-Encoding: {coding}\r\nContent-Length: {length}\r\nConnection: close");
        server.send([format!("HTTP/1.1 200 OK\r\n{fields}\r\n\r\n").as_bytes(), &gzip].concat());
        client
    };
    let mut client = answer("gzip");
    assert!(!client.answered(200).contains("gzip"));
    assert!(all_chunks(&mut client) == text.replace(SECRET, MASKED));
    assert!(answer("br").answered(502).contains("cannot be checked"));
}

#[test]
fn a_websocket_is_scrubbed_across_fragments_and_ends_with_its_lease() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    let fields = format!(
        "{upgrade}Sec-WebSocket-Extensions: permessage-deflate\r\nX-Api-Key: {STAND_IN}\r\n"
    );
    let (mut client, mut server, arrived) = agent.reach("GET http://api.test/", &fields, "");
    assert!(arrived.contains(SECRET) && !arrived.contains("deflate"));
    server.send(format!("HTTP/1.1 101 Switching\r\n{upgrade}\r\n"));
    client.answered(101);
    let frame = |first: u8, text: &str| [&[first, text.len() as u8], text.as_bytes()].concat();
    server.send(
        [frame(1, &format!("a {}", &SECRET[..9])), frame(0x89, SECRET), frame(0x80, &SECRET[9..])]
            .concat(),
    );
    let expected = [frame(1, "a "), frame(0x89, MASKED), frame(0x80, MASKED)].concat();
    assert_eq!(client.bytes(expected.len()), expected);
    client.send("up");
    assert_eq!(server.bytes(2), b"up");
    site.engine.call(Revoke { lease_id: agent.lease_id, reason: "test".into(), by: None }).unwrap();
    assert_eq!((client.rest(), server.rest()), (vec![], vec![]));
}

#[test]
fn clients_share_a_connection_and_each_request_has_a_record() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    site.server("127.0.0.1:80", mirror);
    for _ in 0..3 {
        let echo = agent
            .send("GET http://api.test/", &format!("X-Api-Key: {STAND_IN}\r\n"), "")
            .answered(200);
        assert!(echo.contains(&format!("X-Api-Key: {MASKED}")));
    }
    assert_eq!((site.network.dials().len(), site.log("lease.request").len()), (1, 3));
}

#[test]
fn a_secret_that_the_server_rejects_is_read_again() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    let field = format!("X-Api-Key: {STAND_IN}\r\n");
    eventually("the new secret", || {
        let (mut client, mut server, arrived) = agent.reach("GET http://api.test/", &field, "");
        server.send("HTTP/1.1 401 No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        client.answered(401);
        fs::write(site.folder.path().join("secret"), "rotated-key").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(200));
        arrived.contains("rotated-key").then_some(())
    });
}

#[test]
fn a_call_whose_token_is_revoked_while_it_arrives_is_not_sent() {
    let site = Site::new();
    let agent = site.agent(None, json!({}));
    agent.arrives("", "A: b");
    let (mut client, body) = (site.client(), r#"{"model": "m", "max_tokens": 1}"#);
    client.send(format!(
        "POST http://model.test/v1/messages HTTP/1.1\r\nProxy-Authorization: Bearer {}\r\n\
         Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        agent.token,
        body.len()
    ));
    client.0.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    let id = format!("{:.16}", ambitgate::Digest::of(&agent.token));
    site.engine.call(RevokeToken { id }).unwrap();
    // The watch may have closed the connection by now.
    let _ = client.0.get_mut().write_all(body.as_bytes());
    let _ = client.0.read(&mut [0]);
    assert_eq!((site.log("lease.request").len(), site.network.dials().len()), (1, 1));
}

#[test]
fn a_credential_in_approvals_waits_for_a_person() {
    let site = Site::new();
    let agent = site.agent(None, json!({"approvals": ["credential:api"]}));
    let fields = format!("X-Api-Key: {STAND_IN}\r\nX-HTTP-Method-Override: DELETE\r\n");
    let _client = agent.send("GET http://api.test/private", &fields, "");
    let waiting =
        eventually("a request", || site.engine.call(ListApprovals::default()).unwrap().pop());
    assert!(json!(waiting).to_string().contains("DELETE"), "{}", json!(waiting));
    assert!(site.network.dials().is_empty());
    let approve: Approve = serde_json::from_value(json!({"id": json!(waiting)["id"]})).unwrap();
    site.engine.call(approve).unwrap();
    assert!(Wire::accept(&site.server).message().contains(SECRET));
    site.audit();
}

#[test]
fn the_client_reads_why_a_person_rejected_its_request() {
    let site = Site::new();
    let agent = site.agent(None, json!({"approvals": ["credential:api"]}));
    let mut client = agent.send("GET http://api.test/", &format!("X-Api-Key: {STAND_IN}\r\n"), "");
    let waiting =
        eventually("a request", || site.engine.call(ListApprovals::default()).unwrap().pop());
    site.engine.call(Reject { id: waiting.id, reason: Some("use\nstaging".into()) }).unwrap();
    assert!(client.answered(403).ends_with("a person rejected the action: use\\nstaging\n"));
}

#[test]
fn a_secret_that_has_its_scheme_is_sent_with_one_and_masked_without_it() {
    let site = Site::new();
    fs::write(site.folder.path().join("secret"), format!("Bearer {SECRET}")).unwrap();
    let agent = site.agent(None, json!({}));
    for scheme in ["Bearer ", ""] {
        let arrived = agent.arrives("", &format!("Authorization: {scheme}{STAND_IN}"));
        assert!(arrived.contains(&format!("Authorization: Bearer {SECRET}\r\n")), "{arrived}");
    }
    let (mut client, mut server, _) = agent.reach("GET http://api.test/", "", "");
    server.send(format!("HTTP/1.1 204 No Content\r\nX-Seen: {SECRET}\r\n\r\n"));
    assert!(client.answered(204).contains(MASKED));
}
