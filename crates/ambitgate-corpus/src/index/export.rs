//! An index as JSON Lines, which any store can export.

use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader, BufWriter, Read, Write as _};
use std::path::{Path, PathBuf};

use ambitgate_core::Time;
use ambitgate_core::text::NotText;
use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::NamedTempFile;

use super::export_line::Line;
use super::{Action, Audit, Auditor, Chunk, IndexError, ManifestRef, Plan, Planner};

/// A chunk with its text and a large vector takes well under 1 MiB.
const LINE_BYTES: u64 = 64 << 20;
const READ: &str = "read the export";
const WRITE: &str = "write the new export";

/// One chunk on each line, with its stamp at the top or under `metadata` or `payload`.
pub struct Export<R>(pub R);

impl<R: Read> Export<R> {
    pub fn audit(self, manifest: ManifestRef<'_>, now: Time) -> Result<Audit, IndexError> {
        let mut auditor = Auditor::new(manifest, now)?;
        self.for_each(|_, chunk| {
            auditor.visit(chunk);
            Ok(())
        })?;
        Ok(auditor.finish())
    }

    /// See [`Planner::finish`] for `confirmed_deletes`.
    pub fn plan(
        self,
        manifest: ManifestRef<'_>,
        now: Time,
        confirmed_deletes: u64,
    ) -> Result<Plan, IndexError> {
        let mut planner = Planner::new(manifest, now)?;
        self.for_each(|_, chunk| planner.visit(chunk).map(drop))?;
        planner.finish(confirmed_deletes)
    }

    fn for_each(
        self,
        mut visit: impl FnMut(&Line, Chunk) -> Result<(), IndexError>,
    ) -> Result<(), IndexError> {
        let text =
            DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(self.0);
        let mut reader = BufReader::with_capacity(1 << 16, text);
        let mut bytes = Vec::new();
        for number in 1.. {
            let invalid = |message: String| IndexError::Export { line: number, message };
            bytes.clear();
            let read = (&mut reader).take(LINE_BYTES + 1).read_until(b'\n', &mut bytes);
            match read.map_err(IndexError::io(READ))? as u64 {
                0 => break,
                1..=LINE_BYTES => {}
                _ => return Err(invalid("it is longer than the limit of 64 MiB".into())),
            }
            let text = str::from_utf8(&bytes).map_err(|_| invalid(NotText.to_string()))?;
            if !text.trim().is_empty() {
                let line = Line::parse(text).map_err(invalid)?;
                visit(&line, line.fields.chunk().map_err(invalid)?)?;
            }
        }
        Ok(())
    }
}

/// A copy of an export with a plan applied, ready to take the export's place.
pub struct Rewrite {
    path: PathBuf,
    copy: NamedTempFile,
}

impl Rewrite {
    /// Plans and rewrites in one reading, so the guard has seen exactly what is deleted.
    pub fn prepare(
        path: &Path,
        manifest: ManifestRef<'_>,
        now: Time,
        confirmed_deletes: u64,
    ) -> Result<(Plan, Self), IndexError> {
        let path = path.canonicalize().map_err(IndexError::io(READ))?;
        let file = File::open(&path).map_err(IndexError::io(READ))?;
        let metadata = file.metadata().map_err(IndexError::io(READ))?;
        if !metadata.is_file() {
            return Err(IndexError::io(WRITE)(io::Error::other("it is not a regular file")));
        }
        let copy = NamedTempFile::new_in(path.parent().unwrap_or(&path));
        let copy = copy.map_err(IndexError::io(WRITE))?;
        fs::set_permissions(&copy, metadata.permissions()).map_err(IndexError::io(WRITE))?;

        let mut planner = Planner::new(manifest, now)?;
        let mut out = BufWriter::new(copy.as_file());
        Export(file).for_each(|line, chunk| {
            let written = match planner.visit(chunk)? {
                Some(Action::Delete) => Ok(()),
                Some(Action::Restamp) => {
                    out.write_all(line.restamped(manifest.release_id()).as_bytes())
                }
                _ => out.write_all(line.text.as_bytes()),
            };
            written.map_err(IndexError::io(WRITE))
        })?;
        out.into_inner().map_err(IndexError::io(WRITE))?;
        Ok((planner.finish(confirmed_deletes)?, Self { path, copy }))
    }

    /// Replaces the export in one step. Until then it is untouched.
    pub fn commit(self) -> Result<(), IndexError> {
        self.copy.as_file().sync_all().map_err(IndexError::io(WRITE))?;
        self.copy.persist(&self.path).map_err(IndexError::io(WRITE))?;
        let folder = File::open(self.path.parent().unwrap_or(&self.path));
        folder.and_then(|folder| folder.sync_all()).map_err(IndexError::io(WRITE))
    }
}
