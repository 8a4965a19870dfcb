//! Tries a whole sandbox, since some systems fail only late in the set-up. Nothing is recorded.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::Duration;

use ambitgate::api::Backend;
use ambitgate::check::Check;
use ambitgate::lease::{self, ActionKind, Grant, Issue, Manifest};
use ambitgate::{Engine, Error, Home, Result};
use ambitgate_sandbox::{
    Cgroups, Ending, Event, Kernel, Launch, Limits, Plan, ReadMode, Sandbox, Started,
};

use super::{plan, unavailable};
use crate::{Diagnosis, HomeLayout, failed};

/// Succeeds if one write works, and another write and an ungranted command both fail.
const TRIAL: &str = "echo > allowed && ! (echo > denied) && ! /usr/bin/env";
const TIMEOUT: Duration = Duration::from_secs(30);

/// What a run would be held to on this machine.
pub fn diagnose() -> Diagnosis {
    let kernel = match plan::landlock_cap() {
        Ok(cap) => Kernel::detect(cap),
        Err(error) => return Diagnosis::failed(error),
    };
    // Inside a sandbox no trial can start, and being here shows what one would.
    let is_inside = ambitgate_client::supervisor::socket().is_some();
    let tried = if is_inside { Ok(()) } else { trial() };
    let diagnosis = match tried {
        Ok(()) => Diagnosis {
            sandbox: true,
            platform: std::env::consts::OS,
            enforces: enforced(&kernel),
            limits_problem: if is_inside { None } else { limits_problem() },
            ..Diagnosis::default()
        },
        Err(error) => Diagnosis::failed(error),
    };
    Diagnosis { kernel: Some(kernel.release), landlock_abi: Some(kernel.landlock_abi), ..diagnosis }
}

/// Builds the sandbox that `grant` would get, and starts nothing in it.
pub fn read_mode(grant: &Grant, home: &HomeLayout) -> Result<ReadMode> {
    let sandbox = Sandbox::prepare().map_err(unavailable)?;
    let plan = plan::bare(grant, ambitgate::now().saturating_add(TIMEOUT), Launch::default())?;
    let plan = Plan { in_home: plan::shown(home, grant).collect(), ..plan };
    start(&sandbox, &plan, grant).map(|started| started.read_mode)
}

fn start(sandbox: &Sandbox, plan: &Plan, grant: &Grant) -> Result<Started> {
    let null = File::options().read(true).write(true).open("/dev/null").map_err(failed)?;
    sandbox.start(plan, grant, [null.as_fd(); 3], &Cgroups::default()).map_err(unavailable)
}

fn limits_problem() -> Option<String> {
    let limits =
        Limits { memory: "1G".parse().ok(), max_processes: Some(std::num::NonZeroU32::MAX) };
    let error = Cgroups::create(limits, &Cgroups::default()).err()?;
    Some(format!("{}\n{}", error.message, error.remedy.unwrap_or_default()))
}

fn enforced(kernel: &Kernel) -> Vec<String> {
    let sockets = match kernel.restricts_unix_sockets() {
        true => "outside sockets: Landlock",
        false => {
            "outside sockets: the supervisor connects for the command; no Unix datagram sockets"
        }
    };
    let always = [
        "hosts: a network namespace whose only way out is the proxy",
        "paths: Landlock and a mount namespace; the supervisor opens files for the command",
        "commands: no-exec mounts, lifted file by file once a command is recorded",
        "other processes: user, PID and IPC namespaces, and a seccomp filter",
    ];
    always.into_iter().chain([sockets]).map(String::from).collect()
}

fn trial() -> Result<()> {
    let sandbox = Sandbox::prepare().map_err(unavailable)?;
    let folder = tempfile::tempdir().map_err(failed)?;
    let workspace = folder.path().canonicalize().map_err(failed)?;
    let mut manifest =
        Manifest::new("doctor".parse().map_err(failed)?, "trial".parse().map_err(failed)?);
    manifest.allow.commands.push("sh".parse().map_err(failed)?);
    manifest.allow.write_paths.push("allowed".parse().map_err(failed)?);
    manifest.allow.tools.push(crate::RUN_TOOL.parse().map_err(failed)?);
    // No command starts without a record, so the trial has a journal that is thrown away.
    let engine = Engine::open(Home::locate(Some(&workspace.join("home")))?)?;
    let issue = Issue::new(manifest.to_json()).in_workspace(&workspace)?;
    let lease_id = engine.call(issue)?.into_lease()?.lease_id;
    let (grant, backend) = (lease::grant(&engine, lease_id)?, Backend::from(engine));
    let launch =
        Launch { arguments: ["sh", "-c", TRIAL].map(Into::into).into(), ..Launch::default() };
    let plan = plan::bare(&grant, ambitgate::now().saturating_add(TIMEOUT), launch)?;

    start(&sandbox, &plan, &grant)?;
    let mut denied = Vec::new();
    let ending = loop {
        match sandbox.next_event() {
            Event::Exec(exec) => {
                match backend.permit(Check::of(lease_id, exec.action), |_| false)? {
                    Ok(permit) => sandbox.allow(exec.id, permit),
                    Err(_) => sandbox.refuse(exec.id),
                }
            }
            Event::Denied(action, _) => denied.push(action.kind()),
            Event::Ended(Ending::NotConfined(error)) => return Err(unavailable(error)),
            Event::Ended(ending) => break ending,
            _ => {}
        }
    };
    if ending == Ending::Exited(0) && denied == [ActionKind::Write, ActionKind::Command] {
        return Ok(());
    }
    let reason =
        format!("a trial sandbox started, but did not behave: {ending:?}, denied {denied:?}");
    Err(Error::unavailable("sandbox_unavailable", reason)
        .help("a security module may stop one process from reading another's memory, as Yama does at level 3"))
}
