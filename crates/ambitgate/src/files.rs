//! Reading and writing files, with limits and with errors that name the file.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write as _};
use std::path::Path;

use ambitgate_core::text::{self, Printable};
use tempfile::NamedTempFile;

use crate::{Error, Result};

/// The limit for keys, bundles, policies and other documents that are small by nature.
pub const SMALL: u64 = 16 << 20;

/// A path as it is safe to show.
pub fn shown(path: &Path) -> String {
    Printable(&path.to_string_lossy()).to_string()
}

/// The bytes of a file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(|error| unreadable(error).about(shown(path)))?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    read_from(file, size, limit).map_err(|error| error.about(shown(path)))
}

/// The text of a file that a person saved.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    decode(&read(path, limit)?).map_err(|error| error.about(shown(path)))
}

/// The text in the bytes of such a file.
pub fn decode(bytes: &[u8]) -> Result<String> {
    Ok(text::decode(bytes).map_err(|error| Error::invalid("file_invalid", error))?.into_owned())
}

/// Reads to the end. `size` is how much there is, or 0 if that is unknown.
pub fn read_from(reader: impl Read, size: u64, limit: u64) -> Result<Vec<u8>> {
    let too_large =
        || Error::invalid("too_large", format!("is larger than the limit of {} MiB", limit >> 20));
    if size > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    reader.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// The error for a failed read, which still needs [`Error::about`] to name the file.
pub fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::not_found("file_missing", "no such file"),
        _ => Error::invalid("file_unreadable", format!("cannot be read: {error}")),
    }
}

/// Writes a whole private file durably, or leaves what was there.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    publish(path, bytes, |staged| staged.persist(path)).map_err(|error| unwritable(path, error))
}

/// As [`replace`], but the first writer wins. Returns whether this call made the file.
pub fn create(path: &Path, bytes: &[u8]) -> Result<bool> {
    match publish(path, bytes, |staged| staged.persist_noclobber(path)) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => Ok(false),
        Err(error) => Err(unwritable(path, error)),
    }
}

fn publish(
    path: &Path,
    bytes: &[u8],
    rename: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> io::Result<()> {
    let folder = folder_of(path);
    private_folder(folder)?;
    let mut staged = NamedTempFile::new_in(folder)?;
    staged.write_all(bytes)?;
    staged.as_file().sync_all()?;
    rename(staged)?;
    sync_folder(folder)
}

/// Waits for the lock that a file stands for. Dropping the result frees it.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let locked = File::create(path).and_then(|file| file.lock().map(|()| file));
    locked.map_err(|error| unwritable(path, error))
}

/// Makes a folder, and those above it, that only its owner can enter.
pub(crate) fn private_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let parent = folder_of(folder);
    if parent != folder {
        private_folder(parent)?;
    }
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    sync_folder(parent)
}

/// A new name is durable only once its folder is.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The error for a failed write.
pub fn unwritable(path: &Path, error: io::Error) -> Error {
    Error::unavailable("file_unwritable", format!("cannot be written: {error}")).about(shown(path))
}
