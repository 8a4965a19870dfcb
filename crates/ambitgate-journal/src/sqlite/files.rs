//! Values kept as files beside the database. SQLite writes each page twice, which large blobs
//! cannot afford, and keeps deleted pages in its write-ahead log, which held values cannot.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read as _, Write as _};
use std::os::unix::fs::DirBuilderExt as _;
use std::path::PathBuf;
use std::thread;

use ambitgate_core::Digest;
use ambitgate_core::text::Printable;
use tempfile::NamedTempFile;

use crate::store::{self, Holding};
use crate::{Error, Result};

const READ_BYTES: usize = 256 << 10;
const WRITE_BYTES: usize = 16 << 20;

/// A file for each key. One that is being written, or was when its process died, is `KEY.RANDOM`.
pub(super) struct Folder(pub PathBuf);

impl Folder {
    /// Stores a blob durably, checking its digest while the disk works.
    pub fn put_blob(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        let key = digest.to_string();
        let write = || self.stage(&key, |file| write_through(file, bytes));
        let staged = thread::scope(|scope| {
            let writing = thread::Builder::new().spawn_scoped(scope, write);
            store::require_digest(bytes, digest)?;
            let written = writing.and_then(|w| w.join().unwrap_or(Err(ErrorKind::Other.into())));
            self.checked(written)
        })?;
        let path = self.0.join(&key);
        // Another process may have finished first, and cleared this attempt away.
        let published = staged.persist(&path).map(drop);
        self.checked(published.or_else(|e| if path.exists() { Ok(()) } else { Err(e.error) }))?;
        self.remove(|name| key_of(name) == key && name != key)?;
        let mut folders = self.0.ancestors().take(2);
        self.checked(folders.try_for_each(|folder| File::open(folder)?.sync_all()))
    }

    pub fn has_blob(&self, digest: Digest) -> bool {
        self.0.join(digest.to_string()).exists()
    }

    /// Deletes the complete blobs that are not wanted.
    pub fn retain_blobs(&self, is_wanted: impl Fn(Digest) -> Result<bool>) -> Result<()> {
        for name in self.names()? {
            if name.parse().ok().map(&is_wanted).transpose()? == Some(false) {
                self.unless_absent(fs::remove_file(self.0.join(name)))?;
            }
        }
        Ok(())
    }

    /// Gives a blob's parts to `visit`. `false` if its file is not there.
    pub fn read_blob(&self, digest: Digest, visit: &mut dyn FnMut(&[u8])) -> Result<bool> {
        let read = File::open(self.0.join(digest.to_string())).and_then(|mut file| {
            let mut buffer = vec![0; READ_BYTES];
            loop {
                match file.read(&mut buffer)? {
                    0 => return Ok(()),
                    length => visit(&buffer[..length]),
                }
            }
        });
        Ok(self.unless_absent(read)?.is_some())
    }

    fn stage(
        &self,
        key: &str,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<NamedTempFile> {
        // Not the folders above: they are gone if the journal has moved.
        match DirBuilder::new().mode(0o700).create(&self.0) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let mut file = NamedTempFile::with_prefix_in(format!("{key}."), &self.0)?;
        fill(file.as_file_mut()).map(|()| file)
    }

    fn remove(&self, unwanted: impl Fn(&str) -> bool) -> Result<()> {
        for name in self.names()?.iter().filter(|name| unwanted(name)) {
            self.unless_absent(fs::remove_file(self.0.join(name)))?;
        }
        Ok(())
    }

    fn names(&self) -> Result<Vec<String>> {
        let names = fs::read_dir(&self.0).and_then(|files| {
            files.map(|file| Ok(file?.file_name().to_string_lossy().into_owned())).collect()
        });
        Ok(self.unless_absent(names)?.unwrap_or_default())
    }

    fn unless_absent<T>(&self, result: io::Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => self.checked(result).map(Some),
        }
    }

    fn checked<T>(&self, result: io::Result<T>) -> Result<T> {
        let about = |error| format!("{}: {error}", self.0.display());
        result.map_err(|error| Error::Unavailable(Printable(&about(error)).to_string()))
    }
}

impl Holding for Folder {
    fn put(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let staged = self.stage(key, |file| file.write_all(bytes));
        let put = staged.and_then(|file| Ok(file.persist(self.0.join(key))?));
        self.checked(put).map(drop)
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.unless_absent(fs::read(self.0.join(key)))
    }

    fn erase(&self, key: &str) -> Result<()> {
        self.remove(|name| key_of(name) == key)
    }

    fn keys(&self) -> Result<Vec<String>> {
        Ok(self.names()?.iter().map(|name| key_of(name).into()).collect())
    }
}

/// Flushes each part and lets the kernel reuse its memory for the next. Finding fresh memory for a
/// whole large file can take several times as long as writing it.
fn write_through(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    for part in bytes.chunks(WRITE_BYTES) {
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(&*file, 0, None, rustix::fs::Advice::DontNeed);
        file.write_all(part)?;
        file.sync_data()?;
    }
    file.sync_all()
}

fn key_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(key, _)| key)
}
