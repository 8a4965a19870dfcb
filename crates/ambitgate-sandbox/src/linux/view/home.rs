//! Furnishes the private home, while the new root is being put together.
//!
//! A kept directory is the agent's, and the host's root is still in reach, so no link is followed.

use std::ffi::OsStr;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use ambitgate_core::Digest;
use rustix::fs::{
    AtFlags, Mode, OFlags, mkdirat, openat, readlinkat, renameat, symlinkat, unlinkat,
};
use rustix::io::Errno;

use crate::HOME;
use crate::linux::paths::open_exactly;

/// Opens the directory `path` under `top`, and makes whatever is missing on the way.
pub fn directory(top: &Path, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    path.iter().try_fold(open_exactly(top, flags, Mode::empty())?, |parent, name| {
        if readlinkat(&parent, name, Vec::new()).is_ok() {
            unlinkat(&parent, name, AtFlags::empty())?;
        }
        match mkdirat(&parent, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => Ok(openat(&parent, name, flags, Mode::empty())?),
            Err(errno) => Err(errno.into()),
        }
    })
}

/// Writes the file `path` under `top`, unless something has that name.
pub fn create(top: &Path, path: &Path, text: &str) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    match openat(directory(top, parent)?, name, flags, Mode::RUSR | Mode::WUSR) {
        Err(Errno::EXIST) => Ok(()),
        file => fs::File::from(file?).write_all(text.as_bytes()),
    }
}

/// As [`create`], but what was made from another text is moved aside first.
pub fn copy(top: &Path, path: &Path, text: &str) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let (parent, digest) = (directory(top, parent)?, Digest::of(text.as_bytes()).to_string());
    // A link holds the digest, since reading one opens nothing.
    let note = path.with_added_extension("sha256");
    let noted = readlinkat(&parent, note.file_name().unwrap_or(name), Vec::new());
    if !noted.is_ok_and(|noted| noted.as_bytes() == digest.as_bytes()) {
        move_aside(&parent, name)?;
        link(top, &note, digest.as_ref(), true)?;
    }
    create(top, path, text)
}

/// Makes `path` under `top` a link to `target`, or takes that link away if the target is absent.
///
/// What an earlier run left under the name is kept beside it.
pub fn link(top: &Path, path: &Path, target: &Path, exists: bool) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    if !exists && !top.join(path).is_symlink() {
        return Ok(());
    }
    let parent = directory(top, parent)?;
    match readlinkat(&parent, name, Vec::new()) {
        Ok(old) if OsStr::from_bytes(old.as_bytes()) == target => match exists {
            true => return Ok(()),
            false => unlinkat(&parent, name, AtFlags::empty())?,
        },
        _ if exists => move_aside(&parent, name)?,
        _ => {}
    }
    match exists.then(|| symlinkat(target, &parent, name)) {
        // Another run of the same profile has just made it.
        None | Some(Ok(()) | Err(Errno::EXIST)) => Ok(()),
        Some(Err(errno)) => Err(errno.into()),
    }
}

fn move_aside(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    match renameat(parent, name, parent, Path::new(name).with_added_extension("replaced")) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// The machine's `/etc/passwd`, with the private home as this user's. The JVM and ssh look there.
pub fn passwd(name: Option<&OsStr>) -> io::Result<String> {
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let all = fs::read("/etc/passwd")?;
    let (all, id) = (String::from_utf8_lossy(&all), user.to_string());
    let (own, others): (Vec<_>, Vec<_>) =
        all.lines().partition(|line| line.split(':').nth(2) == Some(&id));
    // An account from a directory service has no line, and that service is out of reach.
    let name = name.and_then(OsStr::to_str).filter(|name| !name.contains([':', '\n']));
    let made = format!("{}:x:{user}:{group}:::/bin/sh", name.unwrap_or("user"));
    let fields = own.first().copied().unwrap_or(&made).split(':').enumerate();
    let own = Vec::from_iter(fields.map(|(at, field)| if at == 5 { HOME } else { field }));
    Ok(format!("{}\n{}\n", others.join("\n"), own.join(":")))
}
