//! What an ingestion job records about a source, so that it agrees with a build.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use ambitgate_core::{Digest, Hasher};
use rayon::prelude::*;

use crate::patterns::nfc;
use crate::survey::{self, Listed, Repository};
use crate::{Document, Error};

/// The id and the digest that a release of the same corpus gives a source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stamp {
    pub source_id: String,
    pub content_sha256: Digest,
}

impl Stamp {
    /// `root` is the folder that is given to `release build`.
    pub fn of(root: &Path, file: &Path) -> Result<Self, Error> {
        let root = root.canonicalize().map_err(Error::io("find", root))?;
        let file = std::path::absolute(file).map_err(Error::io("find", file))?;
        let Some((folder, name)) = file.parent().zip(file.file_name()).filter(|_| file.is_file())
        else {
            return Err(Error::input(&file, "is not a file", "name the file that was loaded"));
        };
        // A build lists a linked file under the link's name, and a linked folder under its own.
        let listed = folder.canonicalize().map_err(Error::io("find", folder))?.join(name);
        let Some(inside) = listed.strip_prefix(&root).ok().and_then(Path::to_str) else {
            let problem = format!("has no name under {}", root.display());
            return Err(Error::input(&file, problem, "give the folder that the release is of"));
        };
        // The folder in which a Kubernetes volume keeps its files is no part of their ids.
        let parts = Vec::from_iter(inside.split('/').filter(|part| !part.starts_with("..")));
        let content_sha256 = digest(&listed).map_err(Error::io("read", &file))?;
        Ok(Self { source_id: nfc(&parts.join("/")), content_sha256 })
    }

    /// Of every file under `root` that a build could release, as it is now.
    pub fn of_folder(root: &Path) -> Result<Vec<Self>, Error> {
        let root = root.canonicalize().map_err(Error::io("find", root))?;
        let listed = survey::list(&root, Repository::around(&root).as_ref(), &[])?;
        let stamps = listed.into_par_iter().filter_map(|Listed { source_id, path, .. }| {
            Some(Self { source_id, content_sha256: digest(&path.ok()?).ok()? })
        });
        Ok(stamps.collect())
    }

    pub fn of_documents(documents: &[Document<'_>]) -> Result<Vec<Self>, Error> {
        let stamp = |(source_id, it): (_, &Document<'_>)| Self {
            source_id,
            content_sha256: Digest::of(it.content),
        };
        Ok(Document::by_id(documents)?.into_iter().map(stamp).collect())
    }
}

fn digest(path: &Path) -> io::Result<Digest> {
    let mut hasher = Hasher::default();
    io::copy(&mut BufReader::with_capacity(64 << 10, File::open(path)?), &mut hasher)?;
    Ok(hasher.finish())
}
