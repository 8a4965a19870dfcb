//! From a lease and a request to the plan of a sandbox.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ambitgate::lease::{CommandName, Grant};
use ambitgate::{Error, Home, Result, Time, files};
use ambitgate_core::text::quote;
use ambitgate_sandbox::{Launch, PROXY_ADDRESS, Plan, SUPERVISOR_SOCKET, SearchPath};

use super::Request;
use super::inside::SUPERVISOR_VARIABLE;
use crate::run::environment;

/// Makes the sandbox use no Landlock feature above this ABI, to test what an older kernel does.
const LANDLOCK_CAP_VARIABLE: &str = "AMBITGATE_LANDLOCK_ABI";

pub fn for_request(request: Request, grant: &Grant, expires_at: Time, home: &Home) -> Result<Plan> {
    let Request { lease_id, mut launch, state, learns, .. } = request;
    environment::add_proxy(
        &mut launch.environment,
        &format!("http://{PROXY_ADDRESS}"),
        lease_id,
        grant,
    );
    launch.environment.insert(SUPERVISOR_VARIABLE.into(), SUPERVISOR_SOCKET.into());
    let plan = bare(grant, expires_at, launch)?;
    let has_git = grant.commands().any(|name| name.as_str() == "git");
    Ok(Plan {
        kept_home: state.map(|name| kept_home(home, &name)).transpose()?,
        git_config: has_git.then(|| git_identity(&plan)).flatten().unwrap_or_default(),
        report_use: learns,
        ..plan
    })
}

/// A plan that has nothing but the lease and this process's own settings.
pub fn bare(grant: &Grant, expires_at: Time, launch: Launch) -> Result<Plan> {
    // Under Python this process is an interpreter, which must not run without a grant.
    let is_ours = |path: &PathBuf| path.ends_with("ambitgate") && path.to_str().is_some();
    Ok(Plan {
        manifest: grant.manifest().clone(),
        policy: grant.policy().clone(),
        place: grant.place().clone(),
        search_path: std::env::var_os("PATH").unwrap_or_default(),
        own_program: std::env::current_exe().ok().filter(is_ours),
        kept_home: None,
        git_config: String::new(),
        report_use: false,
        landlock_cap: landlock_cap()?,
        expires_at,
        launch,
    })
}

pub fn landlock_cap() -> Result<Option<u32>> {
    let Ok(text) = std::env::var(LANDLOCK_CAP_VARIABLE) else { return Ok(None) };
    let invalid =
        |_| Error::invalid("setting_invalid", "not a number").about(LANDLOCK_CAP_VARIABLE);
    text.parse().map(Some).map_err(invalid)
}

fn kept_home(home: &Home, name: &str) -> Result<PathBuf> {
    // A command's name has the same safe shape: one part of a path, with no dot in front.
    if name.parse::<CommandName>().is_err() {
        return Err(Error::invalid(
            "state_invalid",
            format!("{} is not a state's name", quote(name)),
        )
        .help("use letters, digits, `.`, `_` and `-`, and begin with a letter or a digit"));
    }
    let path = home.path().join("state").join(name);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
    let unusable =
        |error| Error::unavailable("state_unavailable", error).about(files::shown(&path));
    made.and_then(|()| path.canonicalize()).map_err(unusable)
}

/// The user's name and email, as a git configuration. Git is asked, since includes can set them.
fn git_identity(plan: &Plan) -> Option<String> {
    let workspace: &Path = &plan.place.workspace;
    let git = SearchPath::new(&plan.search_path, workspace).find("git")?;
    let mut command = Command::new(git);
    command.args([
        "config",
        "--global",
        "--includes",
        "--null",
        "--get-regexp",
        r"^user\.(name|email)$",
    ]);
    let output = command.current_dir(workspace).stdin(Stdio::null()).output().ok()?;
    let settings = String::from_utf8_lossy(&output.stdout);
    let lines = settings.split('\0').filter_map(|setting| {
        let (key, value) = setting.strip_prefix("user.")?.split_once('\n')?;
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        Some(format!("[user]\n\t{key} = \"{value}\"\n"))
    });
    Some(lines.collect())
}
