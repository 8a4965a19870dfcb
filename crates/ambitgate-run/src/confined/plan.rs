//! From a lease and a request to the plan of a sandbox.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use ambitgate::lease::{CommandName, Grant};
use ambitgate::{Error, Home, Result, Time, files};
use ambitgate_core::text::quote;
use ambitgate_sandbox::{Launch, PROXY_ADDRESS, Plan, SUPERVISOR_SOCKET};

use super::Request;
use crate::environment;
use ambitgate_client::supervisor;

/// Makes the sandbox use no Landlock feature above this ABI, to test what an older kernel does.
const LANDLOCK_CAP_VARIABLE: &str = "AMBITGATE_LANDLOCK_ABI";

pub fn for_request(request: Request, grant: &Grant, expires_at: Time, home: &Home) -> Result<Plan> {
    let Request { lease_id, mut launch, state, learns, baseline, .. } = request;
    environment::add_proxy(
        &mut launch.environment,
        &format!("http://{PROXY_ADDRESS}"),
        lease_id,
        grant,
    );
    launch.environment.insert(supervisor::VARIABLE.into(), SUPERVISOR_SOCKET.into());
    let plan = bare(grant, expires_at, launch)?;
    Ok(Plan {
        kept_home: state.map(|name| kept_home(home, &name)).transpose()?,
        is_nested: baseline.is_some(),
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
        is_nested: false,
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
