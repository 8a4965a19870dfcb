//! Starts the keeper as a fresh image of this program.
//!
//! A fork would carry the supervisor's memory into the sandbox's PID 1: its keys, its command line
//! and its environment. After an `execve`, the keeper and init know only what they are sent.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs, io};

use rustix::stdio::{stdin, stdout};

use super::{Channel, keeper};

pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Set only in the keeper's environment.
const KEEPER_VARIABLE: &str = "AMBITGATE_KEEPER";

/// What init reads to find things on this machine. None holds a secret.
const KEPT_VARIABLES: [&str; 4] =
    ["NODENV_VERSION", "PYENV_VERSION", "RBENV_VERSION", "RUSTUP_HOME"];

pub fn keeper(control: Channel, lifeline: Channel) -> io::Result<Child> {
    let kept = KEPT_VARIABLES.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    // This link leads to the running file, even after an upgrade has replaced it.
    Command::new("/proc/self/exe")
        .arg0("ambitgate-sandbox")
        .env_clear()
        .envs(kept)
        .envs(library_path().map(|path| (LIBRARY_PATH, path)))
        .env(KEEPER_VARIABLE, "1")
        .stdin(OwnedFd::from(control))
        .stdout(OwnedFd::from(lifeline))
        .stderr(Stdio::null())
        .spawn()
}

/// The entries of the library path that this process has a library from. The keeper starts
/// unconfined, and any other entry could lead to where an agent writes.
fn library_path() -> Option<OsString> {
    let listed = env::var_os(LIBRARY_PATH)?;
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let files = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let is_library =
        |file: &&Path| file.file_name().is_some_and(|it| it.to_string_lossy().contains(".so"));
    let libraries: Vec<&Path> = files.filter(is_library).collect();
    let is_used = |directory: &PathBuf| {
        let holds = |library: &&Path| {
            let named = library.file_name().map(|name| directory.join(name).canonicalize());
            named.is_some_and(|real| real.is_ok_and(|real| real == *library))
        };
        directory.is_absolute() && libraries.iter().any(holds)
    };
    env::join_paths(env::split_paths(&listed).filter(is_used)).ok().filter(|path| !path.is_empty())
}

/// The life of a process that [`keeper`] started, and its exit status. `None` in any other.
pub fn run_if_keeper() -> Option<u8> {
    env::var_os(KEEPER_VARIABLE)?;
    let _ = rustix::thread::set_name(c"ambitgate");
    let ends = [stdin(), stdout()].map(|end| end.try_clone_to_owned().map(Channel::end_of_pair));
    let [Ok(control), Ok(lifeline)] = ends else { return Some(1) };
    Some(keeper::run(control, lifeline))
}
