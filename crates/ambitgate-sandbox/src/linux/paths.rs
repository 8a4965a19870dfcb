//! Paths that mean what they say.
//!
//! Init judges a path as text and then opens that same text with no symbolic link allowed in it.
//! Whatever changes in between, the file that it opens is at the path that was judged.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{CWD, Dir, FileType, Mode, OFlags, ResolveFlags, Stat, fstat, openat, openat2};
use rustix::io::{Errno, Result};
use rustix::path::{Arg, DecInt};

/// The kernel's own limit on links followed for one path.
const MAX_LINKS: usize = 40;

/// A file, under whatever name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(u64, u64);

impl From<&Stat> for FileId {
    fn from(stat: &Stat) -> Self {
        Self(stat.st_dev, stat.st_ino)
    }
}

/// A file that exists, held without any right to read or write it.
#[derive(Debug)]
pub struct Found {
    pub handle: OwnedFd,
    pub stat: Stat,
}

impl Found {
    /// What is at `path`, which may itself be a link but has none above it.
    pub fn at(path: &Path) -> Result<Self> {
        Self::of(open_exactly(path, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?)
    }

    pub fn of(handle: OwnedFd) -> Result<Self> {
        Ok(Self { stat: fstat(&handle)?, handle })
    }

    pub fn id(&self) -> FileId {
        FileId::from(&self.stat)
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    /// A name for this very file, for the calls that take no descriptor.
    pub fn link(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_fd().as_raw_fd()).into()
    }

    /// The same as a directory and a name in it, which is quicker to look up. Only init may ask.
    pub fn link_at(&self) -> Result<(BorrowedFd<'static>, DecInt)> {
        static OWN: LazyLock<Result<OwnedFd>> =
            LazyLock::new(|| open_exactly("/proc/1/fd".as_ref(), OFlags::PATH, Mode::empty()));
        Ok((OWN.as_ref().map_err(|errno| *errno)?.as_fd(), DecInt::from_fd(&self.handle)))
    }
}

pub fn open_exactly(path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    openat2(CWD, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::NO_SYMLINKS)
}

/// The directory that holds `path`, and its name there.
pub fn open_parent(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
    Ok((open_exactly(parent, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?, name))
}

/// Resolves an absolute path name by name. Only its last name may be missing.
///
/// `read_link` is given each path on the way, and whether it is the last. It returns the target
/// of a link that is to be followed.
pub fn resolve(
    path: &Path,
    mut read_link: impl FnMut(&Path, bool) -> Result<Option<PathBuf>>,
) -> Result<PathBuf> {
    let mut resolved = PathBuf::from("/");
    let mut pending: Vec<OsString> = names_backwards(path).collect();
    let mut links = 0;
    while let Some(name) = pending.pop() {
        if name == ".." {
            // Only a directory has a way up.
            read_link(&resolved.join("."), false)?;
            resolved.pop();
            continue;
        }
        resolved.push(name);
        match read_link(&resolved, pending.is_empty()) {
            Ok(Some(_)) if links == MAX_LINKS => return Err(Errno::LOOP),
            Ok(Some(target)) => {
                links += 1;
                resolved.pop();
                if target.is_absolute() {
                    resolved = "/".into();
                }
                pending.extend(names_backwards(&target));
            }
            Ok(None) => {}
            Err(Errno::NOENT) if pending.is_empty() => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(resolved)
}

fn names_backwards(path: &Path) -> impl Iterator<Item = OsString> {
    let named = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().rev().filter(named).map(|part| part.as_os_str().to_owned())
}

/// The target of `path`, or `None` if it is not a link.
pub fn read_link(path: &Path) -> Result<Option<PathBuf>> {
    read_link_at(CWD, path)
}

pub fn read_link_at(directory: BorrowedFd, name: impl Arg) -> Result<Option<PathBuf>> {
    match rustix::fs::readlinkat(directory, name, Vec::new()) {
        Ok(target) => Ok(Some(OsString::from_vec(target.into_bytes()).into())),
        Err(Errno::INVAL) => Ok(None),
        Err(errno) => Err(errno),
    }
}

/// `Path::starts_with` for resolved paths, at the speed of comparing bytes.
pub fn is_within(path: &Path, directory: &Path) -> bool {
    let (path, directory) = (path.as_os_str().as_bytes(), directory.as_os_str().as_bytes());
    let rest = path.strip_prefix(directory);
    rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')) || directory == b"/")
}

/// By its mode alone, since `access` also asks the mount.
pub fn is_program(path: &Path) -> bool {
    rustix::fs::stat(path).is_ok_and(|stat| is_executable(&stat))
}

pub fn is_executable(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode).is_file() && stat.st_mode & 0o111 != 0
}

/// The paths in a directory, or none if it cannot be read.
pub fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Each regular file under `top` that any user can reach and read. No link is followed.
pub fn public_files(top: &Path) -> impl Iterator<Item = OwnedFd> + use<> {
    let listing = OFlags::RDONLY | OFlags::DIRECTORY;
    let top = open_exactly(top, listing, Mode::empty()).and_then(Dir::new);
    let mut directories = Vec::from_iter(top);
    let next = |directory: &mut Dir| -> Option<Result<Found>> {
        let entry = directory.flatten().find(|entry| {
            entry.file_type() != FileType::Symlink
                && !matches!(entry.file_name().to_bytes(), b"." | b"..")
        })?;
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle =
            directory.fd().and_then(|at| openat(at, entry.file_name(), flags, Mode::empty()));
        Some(handle.and_then(Found::of))
    };
    std::iter::from_fn(move || {
        loop {
            match next(directories.last_mut()?) {
                None => drop(directories.pop()),
                Some(Ok(it)) if it.kind().is_file() && it.stat.st_mode & 0o004 != 0 => {
                    return Some(it.handle);
                }
                Some(Ok(it)) if it.kind().is_dir() && it.stat.st_mode & 0o001 != 0 => {
                    let opened = openat(it.handle, ".", listing | OFlags::CLOEXEC, Mode::empty());
                    directories.extend(opened.and_then(Dir::new));
                }
                Some(_) => {}
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn every_short_path_resolves_as_the_kernel_resolves_it() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/a")).unwrap();
        for (link, target) in [("up", "a/a/.."), ("a/up", ".."), ("loop", "loop"), ("a/gone", "x")]
        {
            symlink(target, root.join(link)).unwrap();
        }
        symlink(root.join("a/a"), root.join("far")).unwrap();

        let names = ["a", "up", "far", "loop", "gone", "..", "."];
        for number in 0..names.len().pow(4) {
            let name = |place: u32| names[number / names.len().pow(place) % names.len()];
            let path = (0..4).fold(root.clone(), |path, place| path.join(name(place)));
            let ours = resolve(&path, |path, _| read_link(path)).ok().filter(|path| path.exists());
            assert_eq!(ours, path.canonicalize().ok(), "{}", path.display());
        }
    }

    #[test]
    fn a_longer_name_is_not_inside_a_shorter_one() {
        let within = |path, directory| is_within(Path::new(path), Path::new(directory));
        assert!(within("/a/b", "/a") && within("/a", "/a") && within("/a", "/"));
        assert!(!within("/ab", "/a") && !within("/", "/a"));
    }
}
