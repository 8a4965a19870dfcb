//! The client, against the real server and against ones that misbehave.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, io, thread};

use ambitgate::ErrorKind;
use ambitgate::api::{Backend, Role};
use ambitgate::gate::{GateRequest, Status};
use ambitgate::token::ListTokens;
use ambitgate_server::{Address, Client, ClientSettings, Server, Settings, TlsFiles};
use ambitgate_testkit::http::Connection;
use ambitgate_testkit::{eventually, tool};

use crate::{Fixture, asking_for, on_any_port};

fn client(url: &str, token: &str, settings: ClientSettings) -> Backend {
    Client::new(url, ClientSettings { token: Some(token.into()), ..settings }).unwrap().into()
}

fn request(source: &str) -> GateRequest {
    GateRequest::parse(asking_for(source).to_string().as_bytes())
}

/// Listens on a port of its own, and returns its URL.
fn stub() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
fn a_denial_is_an_answer_and_a_refusal_is_an_error() {
    let fixture = Fixture::new();
    let as_saved = format!("\u{feff}{}\r\n", fixture.token(Role::Retriever));
    let backend = client(&format!("{}/", fixture.server.url()), &as_saved, Default::default());
    let admitted = backend.gate(request("fresh.md")).unwrap();
    admitted.record_assembly(["fresh.md#0"], "prompt").unwrap();
    assert_eq!(backend.call(request("stale.md")).unwrap().status(), Status::Fail);
    let metrics = fixture.connect().get("/metrics").text();
    assert!(metrics.contains("\nambitgate_connections 2\n"), "the client kept one connection");
    // Last, since a call that is refused before its body arrives may lose its connection.
    let refusal = backend.call(ListTokens {}).unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::Forbidden);
    assert_eq!(refusal.help.unwrap(), "use the auditor role's or the admin role's token");
}

#[test]
fn a_large_call_goes_through_or_gets_its_refusal() {
    let fixture = Fixture::new();
    let mut activation = fixture.activation("r2");
    activation.freshness_report = Some(" ".repeat(2 << 20));
    let call = |role| {
        let backend = client(fixture.server.url(), &fixture.token(role), Default::default());
        backend.call(activation.clone())
    };
    assert_eq!(call(Role::Retriever).unwrap_err().kind, ErrorKind::Forbidden);
    assert_eq!(call(Role::Admin).unwrap().release.release_id, "r2");
}

#[test]
fn a_unix_socket_serves_across_restarts_and_is_never_taken_from_its_owner() {
    let fixture = Fixture::new();
    let path = fixture.folder.path().join("socket");
    let settings = Settings { listen: Address::Unix(path.clone()), ..Settings::default() };
    let start = || Server::start(fixture.engine.clone(), settings.clone());
    fs::write(&path, "someone's file").unwrap();
    assert!(start().is_err() && fs::remove_file(&path).is_ok());
    drop(UnixListener::bind(&path).unwrap());

    let url = format!("unix://{}", path.display());
    let backend = client(&url, &fixture.token(Role::Retriever), Default::default());
    for _ in 0..2 {
        // A process that another test is just starting may still hold the old socket.
        let server = eventually("the socket to be free", || start().ok());
        assert_eq!(start().err().unwrap().code, "listen_failed");
        assert_eq!(backend.decide(request("fresh.md")).status(), Status::Pass);
        drop(server);
        assert!(!path.exists());
    }
    assert_eq!(backend.decide(request("fresh.md")).status(), Status::Error);
    assert!(backend.call(ListTokens {}).unwrap_err().help.unwrap().contains("unset AMBITGATE_URL"));
}

/// Writes `NAME.pem` and `NAME.key`, for 127.0.0.1.
fn certify(openssl: &Path, folder: &Path, name: &str) -> TlsFiles {
    let request = format!(
        "req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
         -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
    );
    let made = Command::new(openssl).args(request.split(' ')).current_dir(folder).output();
    assert!(made.unwrap().status.success());
    let file = |extension| folder.join(name).with_extension(extension);
    TlsFiles { certificate: file("pem"), key: file("key") }
}

#[test]
fn tls_is_verified_and_its_certificate_can_be_renewed() {
    let Some(openssl) = tool("postgres/bin/openssl") else { return };
    let fixture = Fixture::new();
    let [live, renewed] = ["live", "new"].map(|it| certify(&openssl, fixture.folder.path(), it));
    let start = |tls| Server::start(fixture.engine.clone(), Settings { tls, ..on_any_port() });
    let mismatched = start(Some(TlsFiles { key: renewed.key.clone(), ..live.clone() }));
    assert!(mismatched.err().unwrap().reason.ends_with("new.key: is not the certificate's key"));

    let (server, token) = (start(Some(live.clone())).unwrap(), fixture.token(Role::Admin));
    let call = |url: &str, trusted: Option<&TlsFiles>| {
        let ca_file = trusted.map(|files| files.certificate.clone());
        client(url, &token, ClientSettings { ca_file, ..Default::default() }).call(ListTokens {})
    };
    call(server.url(), Some(&live)).unwrap();
    for untrusted in [None, Some(&renewed)] {
        let error = call(server.url(), untrusted).unwrap_err();
        assert!(error.help.unwrap().contains("AMBITGATE_CA_FILE"), "{}", error.reason);
    }
    call(&server.url().replace("127.0.0.1", "localhost"), Some(&live)).unwrap_err();
    let secured = call(&server.url().replace("https", "http"), None).unwrap_err();
    assert!(secured.help.unwrap().contains("https://"), "{}", secured.reason);
    let plain = call(&fixture.server.url().replace("http", "https"), None).unwrap_err();
    assert!(plain.help.unwrap().contains("http://"), "{}", plain.reason);

    fs::copy(&renewed.certificate, &live.certificate).unwrap();
    fs::copy(&renewed.key, &live.key).unwrap();
    eventually("the new certificate", || call(server.url(), Some(&renewed)).ok());
}

#[test]
fn neither_a_redirect_nor_another_programs_success_is_taken_for_an_answer() {
    let ((listener, url), (elsewhere, location)) = (stub(), stub());
    let responses = [
        format!("307 Moved\r\nlocation: {location}/v1/token/list\r\ncontent-length: 0\r\n\r\n"),
        format!("302 Moved\r\nlocation: {location}/v1/token/list\r\ncontent-length: 0\r\n\r\n"),
        "200 OK\r\ncontent-length: 2\r\n\r\n[]".into(),
    ];
    for response in responses {
        let backend = client(&url, "secret", Default::default());
        let calling = thread::spawn(move || backend.call(ListTokens {}));
        let mut connection = Connection::from(listener.accept().unwrap().0);
        assert_eq!(connection.reply().headers["authorization"], "Bearer secret");
        connection.send(format!("HTTP/1.1 {response}"));
        assert_eq!(calling.join().unwrap().unwrap_err().code, "answer_invalid");
    }
    elsewhere.set_nonblocking(true).unwrap();
    assert_eq!(elsewhere.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

#[test]
fn a_server_that_never_answers_is_an_error() {
    let (folder, (_silent, url)) = (tempfile::tempdir().unwrap(), stub());
    let _also_silent = UnixListener::bind(folder.path().join("socket")).unwrap();
    for url in [url, format!("unix:{}/socket", folder.path().display())] {
        let timeout = Some(Duration::from_millis(100));
        let backend = client(&url, "secret", ClientSettings { timeout, ..Default::default() });
        assert_eq!(backend.call(ListTokens {}).unwrap_err().code, "server_timeout");
    }
}

#[test]
fn a_bad_url_is_refused_without_being_repeated() {
    for url in ["secret", "ftp://secret", "http://me:secret@localhost", "http://localhost?secret"] {
        let error = Client::new(url, ClientSettings::default()).err().unwrap();
        assert!(error.code == "settings_invalid" && !error.reason.contains("secret"), "{url}");
    }
}
