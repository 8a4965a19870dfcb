//! The last steps before the user's program: its streams, its terminal and its own restrictions.

use std::ffi::{CString, OsStr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType, getpeername, sockopt};
use rustix::process::{self, DumpableBehavior, Pid};
use rustix::thread::CapabilitySet;

use super::domains::Domain;
use super::paths::{FileId, Found, is_program, read_link};
use super::sys::{self, Listener};
use super::{Channel, Step, init, kernel};
use crate::{Ending, Error, Launch};

/// One of the command's standard streams.
#[derive(Debug)]
pub struct Stream {
    pub file: OwnedFd,
    pub id: FileId,
    pub kind: FileType,
    pub direction: Direction,
    /// Unlike a pipe or a socket, it is in a file system, where Landlock applies.
    pub has_path: bool,
}

impl Stream {
    /// Refuses what would be a way into the file system rather than a stream of bytes.
    pub fn new(file: OwnedFd) -> Result<Self, Error> {
        let (stat, flags) = (fstat(&file), fcntl_getfl(&file));
        let (stat, flags) = stat.and_then(|stat| Ok((stat, flags?))).step("inspect a stream")?;
        if flags.contains(OFlags::PATH) || FileType::from_raw_mode(stat.st_mode).is_dir() {
            return Err("it is not a file, a pipe or a terminal").step("use a standard stream");
        }
        if FileType::from_raw_mode(stat.st_mode).is_socket() && !has_fixed_peer(&file) {
            return Err(Error::with_remedy(
                "a standard stream is a socket that could be pointed at another address",
                "put a pipe between them, as in `cat | ambitgate run ... | cat`",
            ));
        }
        let found = Found { handle: file, stat };
        let name = read_link(&found.link()).step("inspect a stream")?.unwrap_or_default();
        Ok(Self {
            id: found.id(),
            kind: found.kind(),
            file: found.handle,
            direction: Direction::of_descriptor(flags),
            has_path: name.is_absolute() && !name.as_os_str().as_bytes().starts_with(b"/memfd:"),
        })
    }

    /// Whether it is the writing end of a pipe that has no name.
    pub fn is_output_pipe(&self) -> bool {
        self.kind == FileType::Fifo && !self.has_path && !self.direction.reads
    }
}

/// A socket stays in the network that it was made in, and even a TCP one can be connected again.
fn has_fixed_peer(socket: &OwnedFd) -> bool {
    sockopt::socket_domain(socket) == Ok(AddressFamily::UNIX)
        && sockopt::socket_type(socket).is_ok_and(|kind| kind != SocketType::DGRAM)
        && getpeername(socket).is_ok()
}

/// Which ways data can move through a descriptor.
#[derive(Debug, Clone, Copy)]
pub struct Direction {
    pub reads: bool,
    pub writes: bool,
}

impl Direction {
    pub fn of_descriptor(flags: OFlags) -> Self {
        let mode = flags & (OFlags::RWMODE | OFlags::PATH);
        let is = |one_way| mode == one_way || mode == OFlags::RDWR;
        Self { reads: is(OFlags::RDONLY), writes: is(OFlags::WRONLY) }
    }

    pub fn covers(self, wanted: Self) -> bool {
        (self.reads || !wanted.reads) && (self.writes || !wanted.writes)
    }
}

/// The process that init started.
#[derive(Debug)]
pub struct Command {
    pub pid: Pid,
    /// Closed by a successful `execve`. Otherwise it carries the error.
    failure: Channel,
}

impl Command {
    /// Starts `program`, which gets as far as asking init for leave to run.
    pub fn spawn(
        program: &Path,
        launch: &Launch,
        streams: Vec<Stream>,
        cgroups: Vec<OwnedFd>,
        domain: Domain,
        filter: &[libc::sock_filter],
    ) -> Result<(Self, Listener), Error> {
        let string = |bytes: &[u8]| CString::new(bytes).step("pass a string to the command");
        let program = string(program.as_os_str().as_bytes())?;
        let arguments = launch.arguments.iter().map(|argument| string(argument.as_bytes()));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let environment = launch.environment.iter();
        let environment = environment
            .map(|(name, value)| string(&[name.as_bytes(), b"=", value.as_bytes()].concat()));
        let environment = environment.collect::<Result<Vec<_>, _>>()?;

        let (failure, to_init) = Channel::pair().step("make a socket")?;
        let pid = sys::fork(move || {
            let joined =
                cgroups.into_iter().try_for_each(|it| rustix::io::write(it, b"0").map(drop));
            let joined = joined.step("join a cgroup");
            match joined.and_then(|()| confine(launch.terminal, &streams, domain, filter)) {
                Ok(listener) => {
                    let sent = to_init.send(&Ok::<(), Error>(()), &[listener.as_fd()]);
                    // Whoever holds the listener answers the traps, so it must not stay here.
                    drop(listener);
                    if sent.is_ok() {
                        let errno = sys::execute(&program, &arguments, &environment);
                        let _ = to_init.send(&errno.raw_os_error(), &[]);
                    }
                }
                Err(error) => drop(to_init.send(&Err::<(), _>(error), &[])),
            }
            126
        });
        let pid = pid.step("start a process")?;
        let (confined, mut attached) =
            failure.receive::<Result<(), Error>>().step("confine the command")?;
        confined?;
        let listener = attached.pop().ok_or("too many open files").step("take the listener")?;
        Ok((Self { pid, failure }, Listener::adopt(listener)))
    }

    /// Why the program never started, if it did not. Only for a process that has ended.
    pub fn failure(&self, was_denied: bool) -> Option<Ending> {
        let (errno, _) = self.failure.receive().ok()?;
        Some(match Errno::from_raw_os_error(errno) {
            _ if was_denied => Ending::Refused,
            Errno::NOENT => Ending::NotFound,
            errno => Ending::NotStarted(errno.to_string()),
        })
    }
}

/// Finds a program as a shell would, on the `PATH` that it will have.
pub fn find_program(launch: &Launch) -> Option<PathBuf> {
    let name = launch.arguments.first()?;
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let path = launch.environment.get("PATH").map_or(OsStr::new(""), |path| path);
    std::env::split_paths(path).map(|directory| directory.join(name)).find(|path| is_program(path))
}

fn confine(
    has_terminal: bool,
    streams: &[Stream],
    domain: Domain,
    filter: &[libc::sock_filter],
) -> Result<Listener, Error> {
    let [input, output, error] = streams else { return Err("not three").step("take the streams") };
    rustix::stdio::dup2_stdin(&input.file)
        .and_then(|()| rustix::stdio::dup2_stdout(&output.file))
        .and_then(|()| rustix::stdio::dup2_stderr(&error.file))
        .step("take the streams")?;
    process::setpgid(None, None).step("start a process group")?;
    if has_terminal {
        let foreground = sys::without_terminal_stop(|| {
            rustix::termios::tcsetpgrp(&input.file, process::getpid())
        });
        foreground.step("take the terminal")?;
    }
    sys::reset_signals();
    // Init must read the path of the first `execve` from this process's memory.
    process::set_dumpable_behavior(DumpableBehavior::Dumpable).step("open up to init")?;
    init::keep_only(CapabilitySet::empty())?;
    domain.enter()?;
    Listener::install(filter).map_err(kernel::blame_seccomp)
}
