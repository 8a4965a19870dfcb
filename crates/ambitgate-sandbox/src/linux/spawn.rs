//! Starts the keeper as a fresh image of this program.
//!
//! A fork would carry the supervisor's memory into the sandbox's PID 1: its keys, its command line
//! and its environment. After an `execve`, the keeper and init know only what they are sent.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::stdio::{stdin, stdout};

use super::{Channel, keeper};

/// Set only in the keeper's environment.
const KEEPER_VARIABLE: &str = "AMBITGATE_KEEPER";

/// What the loader and init read to find things on this machine. None holds a secret.
const KEPT_VARIABLES: [&str; 5] =
    ["LD_LIBRARY_PATH", "NODENV_VERSION", "PYENV_VERSION", "RBENV_VERSION", "RUSTUP_HOME"];

pub fn keeper(control: Channel, lifeline: Channel) -> io::Result<Child> {
    let kept = KEPT_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    // This link leads to the running file, even after an upgrade has replaced it.
    Command::new("/proc/self/exe")
        .arg0("ambitgate-sandbox")
        .env_clear()
        .envs(kept)
        .env(KEEPER_VARIABLE, "1")
        .stdin(OwnedFd::from(control))
        .stdout(OwnedFd::from(lifeline))
        .stderr(Stdio::null())
        .spawn()
}

/// The life of a process that [`keeper`] started, and its exit status. `None` in any other.
pub fn run_if_keeper() -> Option<u8> {
    std::env::var_os(KEEPER_VARIABLE)?;
    let _ = rustix::thread::set_name(c"ambitgate");
    let ends = [stdin(), stdout()].map(|end| end.try_clone_to_owned().map(Channel::end_of_pair));
    let [Ok(control), Ok(lifeline)] = ends else { return Some(1) };
    Some(keeper::run(control, lifeline))
}
