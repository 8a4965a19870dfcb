//! Reads whole files, each up to a limit.

use std::fs::File;
use std::io::Read as _;
use std::path::Path;

use ambitgate::files;
use ambitgate_core::text;
use ambitgate_signing::PublicKey;

use crate::Error;

/// Reads a whole file of at most `limit` bytes.
pub(crate) fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(Error::io("read", path))?;
    let mut size = file.metadata().map_err(Error::io("read", path))?.len();
    if size <= limit {
        bytes.reserve(size as usize);
        size =
            file.take(limit + 1).read_to_end(&mut bytes).map_err(Error::io("read", path))? as u64;
    }
    if size > limit {
        let problem = format!("is larger than the limit of {} MiB", limit >> 20);
        return Err(Error::input(path, problem, "check that this is the right file"));
    }
    Ok(bytes)
}

pub(crate) fn read_public_key(path: &Path) -> Result<PublicKey, Error> {
    let help = "name the `.pub` file that `release keygen` wrote";
    PublicKey::from_pem(&read(path, files::SMALL)?).map_err(|error| Error::input(path, error, help))
}

/// Reads a file of settings or patterns that a person saved.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    decode(path, &read(path, 16 << 20)?)
}

/// The text of the file at `path`, which holds `bytes`.
pub(crate) fn decode(path: &Path, bytes: &[u8]) -> Result<String, Error> {
    let text = text::decode(bytes);
    Ok(text.map_err(|_| Error::input(path, "is not UTF-8 text", "save it as UTF-8"))?.into())
}
