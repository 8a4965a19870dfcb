//! Held values as files, because a database keeps deleted pages in its write-ahead log.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::DirBuilderExt as _;
use std::path::PathBuf;

use ambitgate_core::text::Printable;
use tempfile::NamedTempFile;

use crate::store::Holding;
use crate::{Error, Result};

/// A file for each key. One that is being written, or was when its process died, is `KEY.RANDOM`.
pub(super) struct HeldFiles(pub PathBuf);

impl Holding for HeldFiles {
    fn put(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let put = || {
            DirBuilder::new().mode(0o700).create(&self.0).or_else(|error| {
                if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
            })?;
            let mut file = NamedTempFile::with_prefix_in(format!("{key}."), &self.0)?;
            file.write_all(bytes)?;
            Ok(file.persist(self.0.join(key))?)
        };
        put().map(drop).map_err(|error| self.failed(error))
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.unless_absent(fs::read(self.0.join(key)))
    }

    fn erase(&self, key: &str) -> Result<()> {
        for name in self.names()?.iter().filter(|name| key_of(name) == key) {
            self.unless_absent(fs::remove_file(self.0.join(name)))?;
        }
        Ok(())
    }

    fn keys(&self) -> Result<Vec<String>> {
        Ok(self.names()?.iter().map(|name| key_of(name).into()).collect())
    }
}

impl HeldFiles {
    fn names(&self) -> Result<Vec<String>> {
        let names = fs::read_dir(&self.0).and_then(|files| {
            files.map(|file| Ok(file?.file_name().to_string_lossy().into_owned())).collect()
        });
        Ok(self.unless_absent(names)?.unwrap_or_default())
    }

    fn unless_absent<T>(&self, result: io::Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some).map_err(|error| self.failed(error)),
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::Unavailable(format!("{}: {error}", Printable(&self.0.to_string_lossy())))
    }
}

fn key_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(key, _)| key)
}
