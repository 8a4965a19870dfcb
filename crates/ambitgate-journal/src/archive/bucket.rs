//! The three things done with an archive's objects: list, get, and create.

use std::fmt::Display;
use std::fs::{DirBuilder, File};
use std::io::ErrorKind::{InvalidInput, ReadOnlyFilesystem};
use std::os::unix::fs::DirBuilderExt as _;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ambitgate_core::text::Printable;
use futures_util::TryStreamExt as _;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt as _, PutMode};

use super::{Archive, Place};
use crate::runtime::Runtime;
use crate::{Error, Result};

/// For one object, however steadily it moves.
const TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Bucket {
    pub name: String,
    objects: Arc<dyn ObjectStore>,
    runtime: Arc<Runtime>,
    /// The folder, if what is read from it must be on its disk.
    flushed: Option<PathBuf>,
}

impl Bucket {
    pub fn open(archive: &Archive) -> Result<Self> {
        let name = archive.name.clone();
        let objects: Arc<dyn ObjectStore> = match &archive.place {
            Place::Bucket(objects) => Arc::clone(objects),
            Place::Folder(path) if !path.is_dir() => {
                return Err(Error::Invalid(format!(
                    "{name} is not a folder; `journal archive` makes an archive"
                )));
            }
            Place::Folder(path) => {
                let folder =
                    LocalFileSystem::new_with_prefix(path).map_err(|e| failed(&name, e))?;
                Arc::new(folder.with_fsync(true))
            }
        };
        Ok(Self { name, objects, runtime: Arc::clone(&archive.runtime), flushed: None })
    }

    /// Each object that it gets is flushed. A folder that was just copied may be only in memory.
    pub fn open_flushing(archive: &Archive) -> Result<Self> {
        let flushed = match &archive.place {
            Place::Folder(path) => Some(path.clone()),
            Place::Bucket(_) => None,
        };
        Ok(Self { flushed, ..Self::open(archive)? })
    }

    /// Makes the folder first, for its owner alone. A bucket must exist.
    pub fn open_or_make(archive: &Archive) -> Result<Self> {
        if let Place::Folder(path) = &archive.place
            && !path.exists()
        {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
            made.map_err(|error| failed(&archive.name, error))?;
        }
        Self::open(archive)
    }

    /// The names of the objects in `folder`, without the folder's.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let listing = async { self.objects.list(Some(&folder.into())).try_collect().await };
        let objects: Vec<_> = self.wait(listing)?;
        Ok(objects.iter().filter_map(|object| object.location.filename().map(Into::into)).collect())
    }

    pub fn get(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let bytes = self.wait(async {
            match self.objects.get(&path.into()).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => Ok(Some(found?.bytes().await?.into())),
            }
        })?;
        if let Some(folder) = self.flushed.as_ref().filter(|_| bytes.is_some()) {
            for path in folder.join(path).ancestors().take_while(|it| it.starts_with(folder)) {
                match File::open(path).and_then(|file| file.sync_all()) {
                    // Read-only media have nothing to flush, and may say so in either way.
                    Err(error) if !matches!(error.kind(), InvalidInput | ReadOnlyFilesystem) => {
                        return Err(failed(&self.name, error));
                    }
                    _ => {}
                }
            }
        }
        Ok(bytes)
    }

    /// Writes an object whole, unless there is one at `path`. Returns whether it wrote.
    pub fn create(&self, path: &str, bytes: Vec<u8>) -> Result<bool> {
        self.wait(async {
            match self.objects.put_opts(&path.into(), bytes.into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => {
                    // The client says this of S3's 409 too, after which nothing need be there.
                    self.objects.head(&path.into()).await.map(|_| false)
                }
                put => put.map(|_| true),
            }
        })
    }

    pub fn diverged(&self) -> Error {
        Error::Unproven(format!(
            "the journal does not continue the archive at {}: it is another log, or one of them \
             was altered or cut off",
            self.name
        ))
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        let answer = self.runtime.wait(TIMEOUT, request);
        answer.ok_or_else(|| failed(&self.name, "timed out"))?.map_err(|e| failed(&self.name, e))
    }
}

fn failed(name: &str, why: impl Display) -> Error {
    Error::Unavailable(format!("archive {name}: {}", Printable(&why.to_string())))
}
