//! A run without a sandbox. The lease reaches the command only through its environment.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ambitgate::Result;
use ambitgate::api::Backend;
use ambitgate::check::watch::{self, Watch};
use ambitgate::check::{Check, Permit};
use ambitgate::lease::{
    ActionKind, Attach, Attachment, Containment, GetStatus, Grant, Origin, Status,
};
use ambitgate::token::CreateLeaseToken;
use ambitgate_proxy::{Interception, Proxy};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::environment::Environment;
use super::outcome::{End, Outcome, Tally};
use super::{Job, approval, environment, failed, local, upstream};

/// An unconfined command needs the machine's own directories.
const KEPT: [&str; 8] =
    ["APPDATA", "HOME", "LOCALAPPDATA", "PATH", "PATHEXT", "SYSTEMROOT", "TMPDIR", "USERPROFILE"];
const EXIT_POLL: Duration = Duration::from_millis(10);

/// Checks the command itself, then runs it unconfined. It is killed if the lease ends or `stop` is
/// set, but what it has started is not.
pub fn run_advisory(
    backend: &Backend,
    job: Job,
    stop: &AtomicBool,
    mut tell: impl FnMut(&str),
) -> Result<Outcome> {
    if job.resources != crate::Resources::default() {
        return Err(failed("published ports and limits need a sandbox"));
    }
    let (engine, lease_id) = (local(backend)?, job.lease_id);
    let (attachment, origin) = (Attachment::here(Containment::Advisory), Origin::Launcher);
    engine.call(Attach { lease_id, attachment, origin })?;
    let expires_at = engine.call(GetStatus { lease_id })?.expires_at;
    let lease = Watch { backend: backend.clone(), lease_id, expires_at, token: None };
    let grant = ambitgate::lease::grant(engine, lease_id)?;
    let tally = Arc::new(Mutex::new(Tally::default()));

    // Any local process can reach this port, so the proxy asks for the lease's token.
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(failed)?;
    let token = engine.call(CreateLeaseToken { lease_id: lease_id.to_string() })?.token;
    let url = format!("http://lease:{token}@{}", listener.local_addr().map_err(failed)?);
    let mut variables = environment::inherited(&job.variables);
    variables
        .extend(KEPT.iter().filter_map(|name| Some((name.to_string(), std::env::var_os(name)?))));
    variables.insert("AMBITGATE_HOME".into(), engine.home().path().into());
    // A sandbox redirects Node's connections without this, for which it warns at every start.
    variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    environment::add_proxy(&mut variables, &url, lease_id, &grant);
    let interception = Interception::for_lease(&grant)?;
    let _trust = interception.as_ref().map(|it| trust(it, &mut variables, &grant)).transpose()?;

    let (notify, notices) = mpsc::channel();
    let noted = tally.clone();
    let proxy = Proxy::for_tokens(engine.clone())
        .upstream(upstream(&grant)?)
        .on_denial(move |action, denial| noted.lock().deny(action, denial))
        .interception(interception)
        .on_notice(move |notice| drop(notify.send(notice.to_owned())))
        .start(listener)?;

    let (program, arguments) = job.arguments.split_first().ok_or_else(|| failed("no command"))?;
    let here = std::env::current_dir().map_err(failed)?;
    let check =
        Check::new(lease_id, ActionKind::Command, program.to_string_lossy()).resolved_from(&here);
    let is_wanted = || !stop.load(Ordering::Relaxed);
    let command = (&job.arguments[..], &*here, environment::Changes::default());
    let decided = approval::decide(backend, check.seen_by(origin), command, &mut tell, is_wanted);
    let end = decided.and_then(|checked| match checked {
        Ok(permit) => {
            let mut command = Command::new(program);
            command.args(arguments).env_clear().envs(variables);
            if job.keeps_stdout {
                command.stdout(io::stderr());
            }
            run(command, permit, &lease, stop, || notices.try_iter().for_each(|it| tell(&it)))
        }
        Err(decision) => {
            decision.verdict.denial().inspect(|denial| tally.lock().deny(&decision.action, denial));
            Ok(End::Refused)
        }
    });
    let stopped = proxy.stop();
    if job.completes {
        lease.complete(|notice| tell(&notice), is_wanted)?;
    }
    let end = end.and_then(|end| stopped.map(|()| end))?;
    tally.lock().finish(engine, lease_id, &grant, end)
}

/// The directory of the proxy's certificates, which is removed when it is dropped.
fn trust(
    interception: &Interception,
    variables: &mut Environment,
    grant: &Grant,
) -> Result<TempDir> {
    let directory = TempDir::with_prefix("ambitgate-trust-").map_err(failed)?;
    for (name, contents) in interception.files() {
        std::fs::write(directory.path().join(name), contents).map_err(failed)?;
    }
    interception.configure(variables, grant, directory.path()).map(|()| directory)
}

fn run(
    mut command: Command,
    _: Permit,
    lease: &Watch,
    stop: &AtomicBool,
    mut each_poll: impl FnMut(),
) -> Result<End> {
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(End::NotFound),
        Err(error) => return Ok(End::NotStarted(error.to_string())),
    };
    let mut checked = Instant::now();
    let interruption = loop {
        each_poll();
        if let Some(status) = child.try_wait().map_err(failed)? {
            return Ok(end_of(status));
        }
        if stop.load(Ordering::Relaxed) {
            break Ok(End::Killed);
        }
        if checked.elapsed() >= watch::INTERVAL {
            checked = Instant::now();
            match lease.poll() {
                Ok(Status::Live) => {}
                other => break other.map(End::Lease),
            }
        }
        std::thread::sleep(EXIT_POLL);
    };
    child.kill().and_then(|()| child.wait()).map_err(failed)?;
    interruption
}

fn end_of(status: ExitStatus) -> End {
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return End::Signalled(signal as u8);
    }
    End::Exited(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}
