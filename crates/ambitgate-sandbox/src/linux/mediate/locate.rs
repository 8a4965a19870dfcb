//! From the way that a call names a file to the path that the lease is asked about.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, open, openat};
use rustix::io::{Errno, Result};

use super::call::Name;
use super::caller::Tracee;
use crate::linux::paths::{Found, is_within, read_link, read_link_at, resolve};
use crate::linux::sys;

const HOLD: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

#[derive(Debug)]
pub struct Located {
    /// With no symbolic link above it. A pipe or a socket has a relative one, such as `pipe:[7]`.
    pub path: PathBuf,
    pub found: Option<Found>,
    /// The file was reached through a descriptor and is not at `path`, as when it was deleted.
    pub detached: bool,
    /// The link in `/proc` that it was reached through, if it was named by a descriptor.
    pub descriptor: Option<PathBuf>,
    pub tail: Tail,
}

/// How the path was written to end.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tail {
    Name,
    Slash,
    /// `.` or `..`
    Dots,
}

impl Located {
    pub fn existing(&self) -> Result<&Found> {
        self.found.as_ref().ok_or(Errno::NOENT)
    }

    /// The path of an entry that is to be made.
    pub fn vacant(&self) -> Result<&Path> {
        match (&self.found, self.tail) {
            (Some(_), _) => Err(Errno::EXIST),
            (None, Tail::Dots) => Err(Errno::NOENT),
            (None, _) => Ok(&self.path),
        }
    }
}

/// The absolute path as the caller wrote it, or `None` if it named a descriptor alone.
pub fn written(caller: Tracee, name: Name) -> Result<Option<PathBuf>> {
    let Some(address) = name.path else { return Ok(None) };
    match caller.path(address)? {
        path if !path.is_empty() => absolute(caller, name.base, path.into()).map(Some),
        _ if name.may_be_empty => Ok(None),
        _ => Err(Errno::NOENT),
    }
}

pub fn absolute(caller: Tracee, base: i32, path: PathBuf) -> Result<PathBuf> {
    if path.is_absolute() {
        return Ok(path);
    }
    let directory = caller.with_link(base, |at, name| read_link_at(at, name));
    let directory = directory.map_err(|_| Errno::BADF)?;
    let mut directory = directory.filter(|path| path.is_absolute()).ok_or(Errno::NOTDIR)?;
    directory.push(path);
    Ok(directory)
}

/// The file that a call acts on. A slash at the end follows a link, whatever the call's flags say.
pub fn locate(caller: Tracee, name: Name) -> Result<Located> {
    match written(caller, name)? {
        Some(path) => locate_path(caller, &path, name.follow || tail(&path) != Tail::Name),
        None => caller
            .with_link(name.base, |at, link| openat(at, link, HOLD, Mode::empty()))
            .and_then(|held| behind(&caller.link_to(name.base), held))
            .map_err(|_| Errno::BADF),
    }
}

/// The entry that a call makes, moves or removes. A link there is never followed.
pub fn locate_entry(caller: Tracee, name: Name) -> Result<Located> {
    locate_path(caller, &written(caller, name)?.ok_or(Errno::NOENT)?, false)
}

pub fn locate_path(caller: Tracee, written: &Path, follow: bool) -> Result<Located> {
    let tail = tail(written);
    let located = match directly(written, follow) {
        Some(located) => located?,
        None => through_links(caller, written, follow)?,
    };
    match &located.found {
        Some(found) if tail != Tail::Name && !found.kind().is_dir() => Err(Errno::NOTDIR),
        _ => Ok(Located { tail, ..located }),
    }
}

pub fn tail(written: &Path) -> Tail {
    let mut names = written.as_os_str().as_bytes().rsplit(|byte| *byte == b'/').enumerate();
    match names.find(|(_, name)| !name.is_empty()) {
        Some((_, b"." | b"..")) => Tail::Dots,
        Some((0, _)) => Tail::Name,
        _ => Tail::Slash,
    }
}

/// An absolute path in its plain spelling, unless a `..` makes that depend on the links in it.
pub fn tidy(written: &Path) -> Option<PathBuf> {
    let mut path = Vec::with_capacity(written.as_os_str().len());
    for name in written.as_os_str().as_bytes().split(|byte| *byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => return None,
            _ => {
                path.push(b'/');
                path.extend_from_slice(name);
            }
        }
    }
    Some(if path.is_empty() { "/".into() } else { OsString::from_vec(path).into() })
}

/// One lookup settles most paths: those with no link in them.
fn directly(written: &Path, follow: bool) -> Option<Result<Located>> {
    match at(tidy(written)?) {
        Ok(Located { found: Some(found), .. }) if follow && found.kind() == FileType::Symlink => {
            None
        }
        Err(Errno::LOOP) => None,
        located => Some(located),
    }
}

/// `/proc/self` must mean the caller here, and not init.
fn through_links(caller: Tracee, written: &Path, follow: bool) -> Result<Located> {
    let mut ends_in_descriptor = false;
    let path = resolve(written, |path, is_last| {
        if is_last && !follow {
            return Ok(None);
        }
        if !is_within(path, "/proc".as_ref()) {
            return read_link(path);
        }
        hide_init(path)?;
        match path.as_os_str().as_bytes() {
            b"/proc/self" => Ok(Some(caller.process_id()?.to_string().into())),
            b"/proc/thread-self" => {
                Ok(Some(format!("{}/task/{}", caller.process_id()?, caller.thread).into()))
            }
            _ if is_last && path.parent().is_some_and(|parent| parent.ends_with("fd")) => {
                ends_in_descriptor = true;
                Ok(None)
            }
            _ => read_link(path),
        }
    })?;
    if ends_in_descriptor { behind(&path, open(&path, HOLD, Mode::empty())?) } else { at(path) }
}

fn at(path: PathBuf) -> Result<Located> {
    let found = Found::at(&path);
    hide_init(&path)?;
    let found = match found {
        Err(Errno::NOENT) => None,
        found => Some(found?),
    };
    Ok(Located { path, found, detached: false, descriptor: None, tail: Tail::Name })
}

/// The file behind a descriptor's link in `/proc`. Once it is `held`, the caller cannot swap it.
fn behind(link: &Path, held: OwnedFd) -> Result<Located> {
    let held = Found::of(held)?;
    let (own, number) = held.link_at()?;
    let path = read_link_at(own, number)?.ok_or(Errno::NOENT)?;
    hide_init(link).and(hide_init(&path))?;
    let (descriptor, tail) = (Some(link.into()), Tail::Name);
    if path.is_absolute()
        && let Ok(found) = Found::at(&path)
        && found.id() == held.id()
    {
        return Ok(Located { path, found: Some(found), detached: false, descriptor, tail });
    }
    // A denied file that was replaced from outside is still judged by the name that it had.
    let name = path.as_os_str().as_bytes();
    let path = OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name)).into();
    Ok(Located { path, found: Some(held), detached: true, descriptor, tail })
}

/// Init may open all of its own `/proc`, memory included, so it opens none for anyone else.
///
/// It can start a thread at any time and ends none, so this holds for what was opened before it.
fn hide_init(path: &Path) -> Result<()> {
    let Some(rest) = path.as_os_str().as_bytes().strip_prefix(b"/proc/") else { return Ok(()) };
    let thread = rest.split(|byte| *byte == b'/').next().unwrap_or_default();
    match str::from_utf8(thread).ok().and_then(|number| number.parse().ok()) {
        Some(thread) if sys::is_own_thread(thread) => Err(Errno::NOENT),
        _ => Ok(()),
    }
}
