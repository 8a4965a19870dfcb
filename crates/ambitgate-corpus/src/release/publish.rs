//! Puts a release in its folder, so that a reader finds the old one or the new one.

use std::fs::{self, File};
use std::io::{self, Write as _};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::Path;

use ambitgate_core::context::files;
use rustix::fs::{CWD, RenameFlags};
use tempfile::{Builder, TempDir};

use super::Release;
use crate::Error;
use crate::release_files::{FILES, is_ours};

/// Hidden, so that what a killed build leaves behind is never a source.
const STAGING: &str = ".ambitgate-";

impl Release {
    /// Writes the release to the folder `out`. Without a `signature`, an earlier one is removed.
    ///
    /// All is written and flushed elsewhere first. A folder that holds only a release is then
    /// exchanged in one step. One that holds more, or cannot be moved, has its files renamed.
    pub fn publish(&self, out: &Path, signature: Option<&[u8]>) -> Result<(), Error> {
        fs::create_dir_all(out).map_err(Error::io("create", out))?;
        let folder = out.canonicalize().map_err(Error::io("write to", out))?;
        let names = fs::read_dir(&folder).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()
        });
        let names = names.map_err(Error::io("list", out))?;
        let taken = FILES.iter().find(|file| names.iter().any(|name| name == **file));
        let in_the_way = FILES.iter().find(|file| folder.join(file).is_dir());
        if let Some(file) = in_the_way.or(taken.filter(|_| !is_ours(&folder))) {
            let help = "give `--out` a folder of its own, or remove the file";
            return Err(Error::input(&out.join(file), "is not part of a release", help));
        }
        let only_ours = names.iter().all(|name| FILES.iter().any(|file| name == *file));
        let written = match only_ours && self.exchange(&folder, signature).is_ok_and(|done| done) {
            true => folder.parent().map_or(Ok(()), flush),
            false => self.replace_files(&folder, signature),
        };
        written.map_err(Error::io("write to", out))
    }

    /// Whether the folder was exchanged. If not, nothing has changed.
    fn exchange(&self, folder: &Path, signature: Option<&[u8]>) -> io::Result<bool> {
        // The user's shell would be left standing in the old folder.
        let is_current = std::env::current_dir().is_ok_and(|current| current == folder);
        let Some(parent) = folder.parent().filter(|_| !is_current) else { return Ok(false) };
        let staging = Builder::new().prefix(STAGING).tempdir_in(parent)?;
        if access(staging.path())? != access(folder)? {
            return Ok(false);
        }
        fs::set_permissions(staging.path(), folder.metadata()?.permissions())?;
        self.stage(&staging, signature)?;
        rustix::fs::renameat_with(CWD, staging.path(), CWD, folder, RenameFlags::EXCHANGE)?;

        // Whatever someone else has put in the old folder meanwhile is not ours to delete.
        let old = staging.keep();
        for entry in fs::read_dir(&old).into_iter().flatten().flatten() {
            _ = match FILES.iter().any(|file| entry.file_name() == *file) {
                true => fs::remove_file(entry.path()),
                false => fs::rename(entry.path(), folder.join(entry.file_name())),
            };
        }
        _ = fs::remove_dir(old);
        Ok(true)
    }

    fn replace_files(&self, folder: &Path, signature: Option<&[u8]>) -> io::Result<()> {
        let staging = Builder::new().prefix(STAGING).tempdir_in(folder)?;
        self.stage(&staging, signature)?;
        // Two builds must not interleave their renames. Some network file systems have no locks.
        let lock = File::open(folder)?;
        _ = lock.lock();
        // While these are open, a rename does not wait for a large old file to be freed.
        let _old = FILES.map(|name| File::open(folder.join(name)));
        for name in FILES {
            match (name, signature) {
                (files::SIGNATURE, None) if !folder.join(name).exists() => {}
                (files::SIGNATURE, None) => fs::remove_file(folder.join(name))?,
                _ => fs::rename(staging.path().join(name), folder.join(name))?,
            }
        }
        lock.sync_all()
    }

    fn stage(&self, staging: &TempDir, signature: Option<&[u8]>) -> io::Result<()> {
        let contents: [Option<&[u8]>; 5] = [
            Some(&self.sources),
            Some(&self.precedence_policy),
            Some(&self.freshness_report),
            signature,
            Some(&self.manifest),
        ];
        for (name, bytes) in FILES.iter().zip(contents) {
            let Some(bytes) = bytes else { continue };
            let mut file = File::create_new(staging.path().join(name))?;
            file.write_all(bytes)?;
            file.sync_all()?;
        }
        flush(staging.path())
    }
}

/// Replaces one file, such as a release's signature, in one step.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let folder = path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
    let replace = || {
        let usual = fs::Permissions::from_mode(0o666);
        let mut file = Builder::new().prefix(STAGING).permissions(usual).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        flush(folder)
    };
    replace().map_err(Error::io("write", path))
}

/// What a new folder must share with an old one to take its place: device, owner, group, and
/// extended attributes such as access lists.
fn access(folder: &Path) -> io::Result<(u64, u32, u32, usize)> {
    let attributes = rustix::fs::listxattr(folder, &mut [0_u8; 0][..]).unwrap_or(0);
    folder.metadata().map(|found| (found.dev(), found.uid(), found.gid(), attributes))
}

fn flush(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
