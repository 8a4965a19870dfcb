//! File arguments, where `-` is standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ambitgate::{Digest, Error, Result, files};
use ambitgate_core::Hasher;

/// The argument as a message names it.
pub(crate) fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { files::shown(path) }
}

pub(crate) fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    match is_stdin(path) {
        true => {
            files::read_from(io::stdin().lock(), 0, limit).map_err(|error| error.about(name(path)))
        }
        false => files::read(path, limit),
    }
}

/// A small file that a person may have saved.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    files::decode(&read(path, files::SMALL)?).map_err(|error| error.about(name(path)))
}

/// For a file of any size.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if is_stdin(path) {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| unreadable(path, error))?))
}

/// The digest of a file's exact bytes.
pub(crate) fn digest(path: &Path) -> Result<Digest> {
    let mut hasher = Hasher::default();
    io::copy(&mut open(path)?, &mut hasher).map_err(|error| unreadable(path, error))?;
    Ok(hasher.finish())
}

pub(crate) fn unreadable(path: &Path, error: io::Error) -> Error {
    files::unreadable(error).about(name(path))
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}
