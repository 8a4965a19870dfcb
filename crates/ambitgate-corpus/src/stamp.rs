//! What an ingestion job records about a file, so that it agrees with a build.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use ambitgate_core::{Digest, Hasher};

use crate::Error;
use crate::patterns::nfc;

/// The id and the digest that a release of the same corpus gives a file.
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
        let mut hasher = Hasher::default();
        File::open(&listed)
            .and_then(|file| io::copy(&mut BufReader::with_capacity(64 << 10, file), &mut hasher))
            .map_err(Error::io("read", &file))?;
        Ok(Self { source_id: nfc(inside), content_sha256: hasher.finish() })
    }
}
