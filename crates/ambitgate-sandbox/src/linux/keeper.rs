//! The process between a supervisor and its sandbox.
//!
//! It is outside the PID namespace, so nothing inside can see or signal it, and it never touches
//! a file of the agent's, so nothing inside can make it wait. That is why it holds the two powers
//! that init must not be trusted with: mounting, and ending the sandbox.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use ambitgate_core::Time;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::mount::{
    MountAttrFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, move_mount, open_tree, unmount,
};
use rustix::process::{Pid, Signal, WaitOptions, getegid, geteuid, kill_process, setsid, waitpid};
use serde::{Deserialize, Serialize};

use super::network::Sockets;
use super::paths::Found;
use super::sandbox::Ready;
use super::{Channel, Step, init, kernel, paths, sys};
use crate::Error;

/// How often the wall clock is read, which can jump as a laptop wakes.
const CLOCK_CHECK: Duration = Duration::from_millis(500);

/// Init's line to the keeper. Closing it ends the sandbox.
#[derive(Debug)]
pub struct Keeper(Mutex<Channel>);

#[derive(Debug, Serialize, Deserialize)]
enum Request {
    EndAt(Time),
    /// Mounts the attached file over itself, without `noexec`.
    MakeExecutable,
    /// Takes such a mount away again.
    Release(OsString),
    /// Mounts the second attached file over the first.
    Cover,
}

impl Keeper {
    /// Call it once, before any request that has an answer.
    pub fn join_network(&self) -> Result<Sockets, Error> {
        Sockets::join(&self.0.lock())
    }

    pub fn end_at(&self, time: Time) -> std::io::Result<()> {
        self.0.lock().send(&Request::EndAt(time), &[])
    }

    /// Every mount inside is `noexec`, so this is the only way that a file comes to run.
    pub fn make_executable(&self, file: BorrowedFd) -> Result<(), Errno> {
        self.ask(&Request::MakeExecutable, &[file])
    }

    pub fn release(&self, path: &Path) -> Result<(), Errno> {
        self.ask(&Request::Release(path.into()), &[])
    }

    pub fn cover(&self, file: &Found, with: &Found) -> Result<(), Errno> {
        self.ask(&Request::Cover, &[file.handle.as_fd(), with.handle.as_fd()])
    }

    fn ask(&self, request: &Request, attached: &[BorrowedFd]) -> Result<(), Errno> {
        let line = self.0.lock();
        line.send(request, attached).map_err(|_| Errno::IO)?;
        let (failure, _) = line.receive::<Option<i32>>().map_err(|_| Errno::IO)?;
        failure.map_or(Ok(()), |errno| Err(Errno::from_raw_os_error(errno)))
    }
}

/// The keeper's whole life.
pub fn run(control: Channel, lifeline: Channel) -> u8 {
    let started = enter_namespaces(&control, &lifeline).and_then(|()| {
        let (requests, line) = Channel::pair().step("make a socket")?;
        let init = sys::fork(|| match sys::close_all_but(&kept(&control, &line)) {
            Ok(()) => init::run(&control, &Keeper(line.into())),
            Err(_) => 1,
        });
        Ok((init.step("start a process")?, requests))
    });
    let (init, requests) = match started {
        Ok(started) => started,
        Err(error) => {
            let _ = control.send(&Ready::Err(error), &[]);
            return 1;
        }
    };
    drop(control);
    Sockets::make_for(&requests);
    serve(&requests, &lifeline);
    end(init);
    // The lifeline closes with this process, and tells the supervisor that nothing is left.
    0
}

/// The standard streams stay open, on `/dev/null`, so that no other file takes their numbers.
fn kept<'a>(one: &'a Channel, other: &'a Channel) -> [BorrowedFd<'a>; 5] {
    use rustix::stdio::{stderr, stdin, stdout};
    [stdin(), stdout(), stderr(), one.as_fd(), other.as_fd()]
}

fn enter_namespaces(control: &Channel, lifeline: &Channel) -> Result<(), Error> {
    sys::reset_signals();
    // Away from the supervisor's terminal and process group, which `kill(0)` would reach.
    setsid().step("start a session")?;
    // Where the kernel shares time between sessions, a new one would otherwise escape `nice`.
    if let Ok(niceness @ (..=-1 | 1..)) = rustix::process::getpriority_process(None) {
        let _ = fs::write("/proc/self/autogroup", niceness.to_string());
    }
    rustix::process::chdir("/").step("enter /")?;
    let null = File::options().read(true).write(true).open("/dev/null").step("open /dev/null")?;
    rustix::stdio::dup2_stdin(&null)
        .and_then(|()| rustix::stdio::dup2_stdout(&null))
        .and_then(|()| rustix::stdio::dup2_stderr(&null))
        .step("close the standard streams")?;
    drop(null);
    sys::close_all_but(&kept(control, lifeline)).step("close the supervisor's files")?;

    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    sys::unshare_namespaces().step("create namespaces").map_err(kernel::blame_namespaces)?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{user} {user} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{group} {group} 1")))
        .step("map the user into its namespace")
        .map_err(kernel::blame_namespaces)
}

/// Returns when the supervisor or init is gone, or the lease has expired.
fn serve(requests: &Channel, lifeline: &Channel) {
    let mut deadline: Option<Time> = None;
    loop {
        let left = deadline.map_or(CLOCK_CHECK, |end| end.saturating_since(kernel::now()));
        let mut ready =
            [PollFd::new(lifeline, PollFlags::IN), PollFd::new(requests, PollFlags::IN)];
        let wait = Timespec::try_from(left.min(CLOCK_CHECK)).ok();
        if left.is_zero() || retry_on_intr(|| poll(&mut ready, wait.as_ref())).is_err() {
            return;
        }
        match ready.map(|fd| !fd.revents().is_empty()) {
            [true, _] => return,
            [false, false] => continue,
            [false, true] => {}
        }
        let outcome = match requests.receive() {
            Ok((Request::EndAt(time), _)) => {
                deadline = Some(time);
                continue;
            }
            Ok((Request::MakeExecutable, files)) => files
                .iter()
                .try_for_each(|file| mount(file, file, MountAttrFlags::MOUNT_ATTR_NOEXEC)),
            Ok((Request::Cover, files)) => match files.as_slice() {
                [file, with] => mount(with, file, MountAttrFlags::empty()),
                _ => Err(Errno::MFILE),
            },
            Ok((Request::Release(path), _)) => release(path.as_ref()),
            Err(_) => return,
        };
        let _ = requests.send(&outcome.err().map(Errno::raw_os_error), &[]);
    }
}

fn mount(file: &OwnedFd, over: &OwnedFd, without: MountAttrFlags) -> Result<(), Errno> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH;
    let mount = open_tree(file, "", flags)?;
    sys::change_mounts(mount.as_fd(), MountAttrFlags::empty(), without)?;
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    move_mount(&mount, "", over, "", flags)
}

fn release(path: &Path) -> Result<(), Errno> {
    let (directory, name) = paths::open_parent(path)?;
    rustix::process::fchdir(directory)?;
    let released = unmount(name, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
    rustix::process::chdir("/").and(released)
}

/// The kernel kills a whole PID namespace with its init, and reports it dead only afterwards.
fn end(init: Pid) {
    let _ = kill_process(init, Signal::KILL);
    let _ = retry_on_intr(|| waitpid(Some(init), WaitOptions::empty()));
}
