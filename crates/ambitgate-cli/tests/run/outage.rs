//! A run whose journal is in a PostgreSQL database that restarts.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;

use ambitgate_testkit::pgbouncer::PgBouncer;
use ambitgate_testkit::postgres::Postgres;
use ambitgate_testkit::{Outcome, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Session, User};

fn start(user: &User, url: &str, flags: &str, program: &[&str]) -> Session {
    let mut command = user.confined(flags, program);
    command.env("AMBITGATE_STORE", url);
    let mut session = Session::start(command);
    assert_eq!(session.line(), "started");
    session
}

fn ask(user: &User, url: &str, line: &str) -> Value {
    user.json(0, &[vec!["--store", url], line.split(' ').collect()].concat())
}

#[test]
fn a_tunnel_a_waiting_approval_and_new_actions_outlive_restarts() {
    let Some(server) = Postgres::start() else { return };
    outlives_restarts(&server, &server.url());
}

#[test]
fn so_they_do_behind_a_pooler() {
    let Some(server) = Postgres::start() else { return };
    let Some(pooler) = PgBouncer::before(&server) else { return };
    outlives_restarts(&server, &pooler.url());
    pooler.assert_nothing_leaked(&server);
}

fn outlives_restarts(server: &Postgres, url: &str) {
    let (user, listener) = (User::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            std::thread::spawn(move || {
                BufReader::new(&client).lines().try_for_each(|line| writeln!(&client, "{}", line?))
            });
        }
    });
    let allow = json!({
        "commands": ["python3", "touch", "mkdir"], "hosts": ["echo.test"],
        "read_paths": ["**"], "write_paths": ["**"],
    });
    user.policy(&format!(
        "[allow]\ntools = ['run']\nhosts = ['echo.test']\ncommands = ['python3', 'touch', 'mkdir']\n\
         read_paths = ['**']\nwrite_paths = ['**']\n\
         [egress]\nports = [{port}]\nresolve = {{ 'echo.test' = '127.0.0.1' }}"
    ));
    user.manifest("agent.json", allow, json!({"approvals": ["touch"]}));
    let code = format!(
        "
import socket, subprocess, threading
def connect():
    return socket.create_connection(('echo.test', {port})).makefile('rw')
def echo(tunnel):
    print('ping', file=tunnel, flush=True)
    assert tunnel.readline() == 'ping\\n'
old = connect()
echo(old)
waiting = threading.Thread(target=subprocess.run, args=[['touch', 'approved']])
waiting.start()
print('started', flush=True)
for name in 'ab':
    input()
    echo(old)
    print('acting', flush=True)
    making = threading.Thread(target=subprocess.run, args=[['mkdir', name]])
    making.start()
    echo(connect())
    making.join()
    print('done', flush=True)
waiting.join()
"
    );
    let mut session = start(&user, url, "agent.json", &["python3", "-c", &code]);
    let request = || eventually("a request", || ask(&user, url, "approvals list").get(0).cloned());
    let asked = request();
    for (name, stop) in [("a", Postgres::stop as fn(&Postgres)), ("b", Postgres::shut_down)] {
        stop(server);
        session.proceed();
        assert_eq!(session.line(), "acting");
        assert!(!user.path(name).exists(), "it acted with no record");
        server.resume();
        assert_eq!(session.line(), "done");
        assert!(user.path(name).exists());
    }
    // The crash emptied the table that held its arguments.
    assert_eq!(request(), asked);
    ask(&user, url, &format!("approvals approve {}", asked["id"].as_str().unwrap()));
    session.finish().exits(0);
    assert!(user.path("approved").exists());
    assert_eq!(ask(&user, url, "lease list")[0]["status"], "completed");
    ask(&user, url, "journal verify");
}

/// Starts a run, and stops its database for good. Returns once the run waits to end its lease.
fn cut_off(
    user: &User,
    server: &Postgres,
    flags: &str,
) -> (Session, impl FnOnce(Session) -> Outcome + use<>) {
    let flags = format!("--command sh {flags}");
    let mut session = start(user, &server.url(), &flags, &["sh", "-c", "echo started; read line"]);
    server.stop();
    let errors = session.child.as_mut().unwrap().stderr.take().unwrap();
    let mut lines = BufReader::new(errors).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("waiting for the journal")));
    let finish = move |session: Session| Outcome { stderr: lines.collect(), ..session.finish() };
    (session, finish)
}

#[test]
fn a_longer_outage_ends_the_run_and_then_its_lease() {
    let Some(server) = Postgres::start() else { return };
    for flags in ["", "--advisory"] {
        let user = User::new();
        let (session, finish) = cut_off(&user, &server, flags);
        session.signal(Signal::WINCH);
        server.resume();
        let outcome = finish(session).says("PostgreSQL");
        assert_ne!(outcome.status, Some(0));
        assert_eq!(ask(&user, &server.url(), "lease list")[0]["status"], "completed");
        server.sql(&server.url(), "DROP SCHEMA ambitgate CASCADE").unwrap();
    }
}

#[test]
fn a_signal_ends_the_wait_and_the_user_hears_what_is_left() {
    let Some(server) = Postgres::start() else { return };
    let user = User::new();
    let (session, finish) = cut_off(&user, &server, "");
    session.signal(Signal::TERM);
    finish(session).says("ambitgate lease revoke");
}
