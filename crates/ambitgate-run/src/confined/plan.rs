//! From a lease and a request to the plan of a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ambitgate::lease::{CommandName, Grant, Place};
use ambitgate::{Digest, Error, Home, Result, Time, files};
use ambitgate_client::supervisor;
use ambitgate_core::text::quote;
use ambitgate_proxy::Interception;
use ambitgate_sandbox::{InHome, Launch, PROXY_ADDRESS, Plan, SUPERVISOR_SOCKET, TRUST_DIRECTORY};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::Request;
use crate::HomeLayout;
use crate::environment::{self, Environment};

/// Makes the sandbox use no Landlock feature above this ABI, to test what an older kernel does.
const LANDLOCK_CAP_VARIABLE: &str = "AMBITGATE_LANDLOCK_ABI";

pub fn for_request(
    request: Request,
    grant: &Grant,
    interception: Option<&Interception>,
    expires_at: Time,
    home: &Home,
) -> Result<Plan> {
    let Request { lease_id, mut launch, state, home: layout, learns, baseline, .. } = request;
    // In a run from inside, the agent chose the variables.
    let read_only = certificates(baseline.as_ref().unwrap_or(&launch.environment), grant);

    environment::keep_loopback_direct(&mut launch.environment);
    environment::add_proxy(
        &mut launch.environment,
        &format!("http://{PROXY_ADDRESS}"),
        lease_id,
        grant,
    );
    launch.environment.insert(supervisor::VARIABLE.into(), SUPERVISOR_SOCKET.into());
    // A nested run has inherited the way to certificates that its own sandbox may not have.
    let is_stale = |_: &String, value: &mut OsString| Path::new(value).starts_with(TRUST_DIRECTORY);
    for (name, _) in Vec::from_iter(launch.environment.extract_if(.., is_stale)) {
        launch.environment.extend(environment::inherited(&[]).remove_entry(&name));
    }
    if let Some(interception) = interception {
        environment::add_java_proxy(&mut launch.environment, PROXY_ADDRESS);
        interception.configure(&mut launch.environment, grant, TRUST_DIRECTORY.as_ref())?;
    }
    let files = interception.into_iter().flat_map(Interception::files);
    let plan = bare(grant, expires_at, launch)?;
    let cache = || kept(&cache_of(grant, home));
    Ok(Plan {
        trust_files: files.map(|(name, bytes)| (name, BASE64_STANDARD.encode(bytes))).collect(),
        read_only,
        kept_cache: layout.keep_cache.then(cache).transpose()?,
        in_home: in_home(layout, state.is_some(), grant, home)?,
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
        trust_files: BTreeMap::new(),
        kept_cache: None,
        in_home: BTreeMap::new(),
        read_only: Vec::new(),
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
    kept(&home.path().join("state").join(name))
}

fn in_home(
    layout: HomeLayout,
    is_all_kept: bool,
    grant: &Grant,
    home: &Home,
) -> Result<BTreeMap<PathBuf, InHome>> {
    let merged = layout.files.keys().filter(|path| layout.settings.contains(path));
    for path in layout.copies.keys().chain(merged) {
        let own = grant.place().user_home.as_ref().map(|home| home.join(&**path));
        if own.is_some_and(|own| grant.check_path_not_denied(&own).is_err()) {
            let reason = format!("the lease denies ~/{}, which a profile brings in", &**path);
            return Err(Error::refused("settings_denied", reason));
        }
    }
    let (mut entries, shown) = (BTreeMap::new(), Vec::from_iter(shown(&layout, grant)));
    for (path, profile) in layout.keep.iter().filter(|_| !is_all_kept) {
        // No kept directory lies in another, where an agent could put a link in its place.
        let directory = home.path().join("kept").join(profile).join(path.replace('/', "%2F"));
        entries.insert(PathBuf::from(&**path), InHome::Kept(kept(&directory)?));
    }
    for (path, text) in layout.initial {
        entries.insert(PathBuf::from(&*path), InHome::Initial(text));
    }
    for (path, text) in layout.copies {
        entries.insert(PathBuf::from(&*path), InHome::Copy(text));
    }
    for path in layout.cached.iter().filter(|_| !is_all_kept) {
        let directory = cache_of(grant, home).with_extension(path.replace('/', "%2F"));
        entries.insert(PathBuf::from(&**path), InHome::Kept(kept(&directory)?));
    }
    entries.extend(shown);
    let files = layout.files.into_iter();
    entries.extend(files.map(|(path, text)| (PathBuf::from(&*path), InHome::Text(text))));
    Ok(entries)
}

/// The user's own settings that the private `~` links to.
pub fn shown(layout: &HomeLayout, grant: &Grant) -> impl Iterator<Item = (PathBuf, InHome)> {
    layout.settings.iter().filter_map(|path| {
        let own = grant.place().user_home.as_ref()?.join(&**path);
        Some((PathBuf::from(&**path), InHome::Shown(own)))
    })
}

fn cache_of(grant: &Grant, home: &Home) -> PathBuf {
    let workspace = Digest::of(grant.place().workspace.as_os_str().as_encoded_bytes());
    home.path().join("cache").join(format!("{workspace:.32}"))
}

/// The files and directories of certificates that these variables name.
fn certificates(variables: &Environment, grant: &Grant) -> Vec<PathBuf> {
    let Place { workspace, user_home, .. } = grant.place();
    let is_narrow = |path: &PathBuf| {
        path.is_absolute() && user_home.iter().chain([workspace]).all(|it| !it.starts_with(path))
    };
    let named = environment::CERTIFICATES.iter().filter_map(|name| variables.get(*name));
    named.flat_map(std::env::split_paths).filter(is_narrow).collect()
}

/// A directory in ambitgate's home that outlives the run.
fn kept(path: &Path) -> Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    let unusable = |error| Error::unavailable("state_unavailable", error).about(files::shown(path));
    made.and_then(|()| path.canonicalize()).map_err(unusable)
}
