//! Builds the new root file system and enters it.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount,
    mount_change, move_mount, open_tree, unmount,
};
use rustix::process::{chdir, pivot_root};

use super::{
    GitSettings, OWN_BIN, OWN_DIRECTORY, PASSWD, PRIVATE, SYSTEM, TRUST_DIRECTORY, View, home,
};
use crate::linux::paths::{open_exactly, read_link};
use crate::linux::{Step, kernel, sys};
use crate::{CACHE, Error, HOME, InHome, Plan};

/// The new root is put together over the host's `/proc`, the one tree that nothing is taken from.
const STAGE: &str = "/proc";
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
const NO_DEVICES: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NODEV;

/// A new root that has the system's directories and nothing of any lease's.
#[derive(Debug)]
pub struct Root(());

impl Root {
    pub fn stage() -> Result<Self, Error> {
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        mount_change("/", private).step("make mounts private").map_err(kernel::blame_namespaces)?;
        // The kernel gives a fresh /proc only while the host's is in full view.
        let processes = fresh_proc().step("mount /proc").map_err(kernel::blame_namespaces)?;
        mount("tmpfs", STAGE, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=0755")
            .step("mount the new root")?;

        for path in PRIVATE.into_iter().chain([OWN_BIN, "/proc", "/dev/pts"]) {
            fs::create_dir_all(staged(path)).step(format_args!("make {path}"))?;
        }
        attach(&processes, "/proc".as_ref()).step("mount /proc")?;
        let options = c"newinstance,ptmxmode=0666,mode=0600";
        mount("devpts", staged("/dev/pts"), "devpts", MountFlags::NOSUID, options)
            .step("mount /dev/pts")?;
        for (link, target) in DEVICE_LINKS {
            symlink(target, staged(link)).step(format_args!("make {link}"))?;
        }
        for device in DEVICES.map(Path::new).into_iter().filter(|device| device.exists()) {
            show(device, device, READ_ONLY)?;
        }
        for path in SYSTEM.map(Path::new) {
            match read_link(path) {
                Ok(Some(target)) => {
                    link(path, &target).step(format_args!("make {}", path.display()))?
                }
                Ok(None) => show(path, path, READ_ONLY | NO_DEVICES)?,
                Err(_) => {}
            }
        }
        Ok(Self(()))
    }

    /// Adds the lease's part and leaves the host's root behind.
    ///
    /// Every mount ends up `noexec`. The result is a twin of the new root without that flag, which
    /// has no path inside: init opens libraries there, so that they alone can be mapped as code.
    pub fn enter(self, view: &View, plan: &Plan, git: &GitSettings) -> Result<OwnedFd, Error> {
        for (path, target) in &view.links {
            if !view.is_shown(path) && !staged(path).is_symlink() {
                link(path, target).step(format_args!("make {}", path.display()))?;
            }
        }
        for mount in &view.mounts {
            let flags = if mount.writable { NO_DEVICES } else { READ_ONLY | NO_DEVICES };
            show(&mount.path, &mount.path, flags)?;
        }
        if let Some(kept) = &plan.kept_home {
            show(kept, HOME.as_ref(), NO_DEVICES)?;
        }
        for (name, contents) in &plan.trust_files {
            publish(name, contents).step("write the proxy's certificates")?;
        }
        if let Some(kept) = &plan.kept_cache {
            show(kept, CACHE.as_ref(), NO_DEVICES)?;
        }
        for (number, (path, entry)) in plan.in_home.iter().enumerate() {
            put_in_home(number, path, entry).step(format_args!("make ~/{}", path.display()))?;
        }
        let name = plan.launch.environment.get("USER").map(|name| name.as_os_str());
        if let Ok(users) = home::passwd(name) {
            cover(PASSWD.as_ref(), &users)?;
        }
        git.install(STAGE).step("add your git settings to the sandbox's ~/.gitconfig")?;

        chdir(STAGE)
            .and_then(|()| pivot_root(".", "."))
            .and_then(|()| unmount(".", UnmountFlags::DETACH))
            .and_then(|()| chdir("/"))
            .step("enter the new root")?;
        let root =
            open_exactly("/".as_ref(), OFlags::PATH, Mode::empty()).step("open the new root")?;
        let twin = copy_tree(&root).step("copy the new root")?;
        sys::change_mounts(
            root.as_fd(),
            MountAttrFlags::MOUNT_ATTR_NOEXEC,
            MountAttrFlags::empty(),
        )
        .step("forbid execution")?;
        Ok(twin)
    }
}

fn put_in_home(number: usize, path: &Path, entry: &InHome) -> io::Result<()> {
    let top = staged(HOME);
    match entry {
        InHome::Kept(source) => {
            let tree = copy_tree(open_exactly(source, OFlags::PATH, Mode::empty())?)?;
            let flags = NO_DEVICES | MountAttrFlags::MOUNT_ATTR_NOSUID;
            sys::change_mounts(tree.as_fd(), flags, MountAttrFlags::empty())?;
            let by_descriptors =
                MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
            Ok(move_mount(tree, "", home::directory(&top, path)?, "", by_descriptors)?)
        }
        InHome::Shown(own) => home::link(&top, path, own, own.exists()),
        InHome::Initial(text) => home::create(&top, path, text),
        InHome::Copy(text) => home::copy(&top, path, text),
        InHome::Text(text) => {
            let name = path.file_name().unwrap_or_default().display();
            let file = own_file(STAGE.as_ref(), format!("{number}.{name}").as_ref(), text)?;
            home::link(&top, path, &file, true)
        }
    }
}

/// Lays a read-only text over one of the system's files.
fn cover(path: &Path, text: &str) -> Result<(), Error> {
    let file =
        own_file(STAGE.as_ref(), path, text).step(format_args!("write {}", path.display()))?;
    let real = path.canonicalize().step(format_args!("find {}", path.display()))?;
    show(&staged(file), &real, READ_ONLY | NO_DEVICES)
}

/// Where the sandbox keeps its own file of the same name as `like`.
pub fn own_path(like: &Path) -> PathBuf {
    Path::new(OWN_DIRECTORY).join(like.file_name().unwrap_or_default())
}

/// Writes that file under `root`, so that it can only be read inside, and returns its path there.
pub fn own_file(root: &Path, like: &Path, text: &str) -> io::Result<PathBuf> {
    let path = own_path(like);
    let written = root.join(path.strip_prefix("/").unwrap_or(&path));
    fs::write(&written, text)?;
    rustix::fs::chmod(written, Mode::from(0o444))?;
    Ok(path)
}

/// Read-only, since much of `/proc` trusts root's user id alone. Init is hidden from the command.
fn fresh_proc() -> rustix::io::Result<OwnedFd> {
    let context = fsopen("proc", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, "hidepid", "ptraceable")?;
    fsconfig_create(&context)?;
    let flags = READ_ONLY
        | NO_DEVICES
        | MountAttrFlags::MOUNT_ATTR_NOSUID
        | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)
}

/// Makes the host's `source`, whose path has no symbolic link, appear at `target`.
fn show(source: &Path, target: &Path, flags: MountAttrFlags) -> Result<(), Error> {
    let bind = || -> io::Result<()> {
        let source = File::from(open_exactly(source, OFlags::PATH, Mode::empty())?);
        let point = staged(target);
        if source.metadata()?.is_dir() {
            fs::create_dir_all(&point)?;
        } else if !point.exists() {
            fs::create_dir_all(point.parent().unwrap_or(&point))?;
            File::create(&point)?;
        }
        let tree = copy_tree(&source)?;
        let flags = flags | MountAttrFlags::MOUNT_ATTR_NOSUID;
        sys::change_mounts(tree.as_fd(), flags, MountAttrFlags::empty())?;
        Ok(attach(&tree, target)?)
    };
    bind().step(format_args!("mount {}", source.display()))
}

/// Only what every user may read can be read inside, whatever the umask.
fn publish(name: &str, encoded: &str) -> io::Result<()> {
    let (directory, contents) = (staged(TRUST_DIRECTORY), BASE64_STANDARD.decode(encoded));
    fs::create_dir_all(&directory)?;
    fs::write(directory.join(name), contents.map_err(io::Error::other)?)?;
    rustix::fs::chmod(&directory, Mode::from(0o755))?;
    Ok(rustix::fs::chmod(directory.join(name), Mode::from(0o444))?)
}

fn copy_tree(top: impl AsFd) -> rustix::io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    open_tree(top, "", flags)
}

fn attach(tree: &OwnedFd, target: &Path) -> rustix::io::Result<()> {
    move_mount(tree, "", CWD, staged(target), MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
}

fn link(path: &Path, target: &Path) -> io::Result<()> {
    let path = staged(path);
    fs::create_dir_all(path.parent().unwrap_or(&path))?;
    symlink(target, path)
}

fn staged(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    Path::new(STAGE).join(path.strip_prefix("/").unwrap_or(path))
}
