//! Taking the journal elsewhere: to an archive, into PostgreSQL, and back from an archive.

use std::fs;
use std::path::{Path, PathBuf};

use ambitgate_journal::{Archive, Archived, LogVerifier, SqliteStore, Store, Verification};

use crate::files::{self, folder_of};
use crate::store::{self, unusable};
use crate::{Engine, Error, Home, Result, keys, retention};

/// Adds what the archive at `location` lacks. One of `keys`, or else the home's key, must have
/// signed the journal.
pub fn archive(engine: &Engine, location: &str, keys: &[LogVerifier]) -> Result<Archived> {
    let archive = Archive::new(location).map_err(unusable)?;
    let add = |keys: &[LogVerifier]| engine.journal().archive(&archive, keys).map_err(unusable);
    keys::with_log_keys(engine, keys, add, |_| true)
}

fn restore_to(archive: &Engine, target: &dyn Store) -> Result<Verification> {
    let keys = [keys::log_verifier(archive)?];
    archive.journal().restore_to(target, &keys, &retention::records_in_use).map_err(unusable)
}

impl Home {
    /// Moves the embedded journal into the PostgreSQL database at `url`, which must have no records.
    ///
    /// The embedded one is first set aside as `journal.moved`, so that nothing appends to it again.
    /// After an interruption, call this again.
    pub fn move_journal(&self, url: &str) -> Result<Verification> {
        let target = store::postgres(url)?;
        let (live, aside) = (self.journal_file(), self.journal_file_aside("moved"));
        let mut is_pruned = false;
        if live.exists() || !aside.exists() {
            // Whatever can be foreseen fails here, while the home still works.
            let engine = Engine::open_read_only(self.clone(), None)?;
            require_sound(&engine.journal().verify(&[keys::log_verifier(&engine)?], None)?)?;
            is_pruned = engine.journal().elsewhere()?.is_some();
        }
        let target = target.prepare().map_err(unusable)?;
        is_pruned.then(|| target.require_prunable()).transpose()?;
        if live.exists() {
            if store::has_records(&target)? {
                return Err(Error::invalid("store_invalid", "the database already has records"));
            }
            // With the write lock, so that no commit is under way. Later ones find the file gone.
            let source = SqliteStore::open(&live)?;
            let _lock = source.write()?;
            // Nothing would erase these later.
            if let Some(held) = source.holding() {
                held.keys()?.iter().try_for_each(|key| held.erase(key))?;
            }
            rename_folder_of(&live, &aside)?;
        }
        let source = Box::new(SqliteStore::open_read_only(&aside)?);
        let source = Engine::reading(self.clone(), source)?;
        source.journal().copy_to(&target, &[keys::log_verifier(&source)?]).map_err(unusable)
    }

    /// Rebuilds a lost journal from the archive at `location`, in the PostgreSQL database at `url`
    /// or else in this home. The home's key must have signed the archive.
    pub fn restore_journal(&self, location: &str, url: Option<&str>) -> Result<Verification> {
        let archive = Engine::open_read_only(self.clone(), Some(location))?;
        if let Some(url) = url {
            // Empty tables left by a failure would pass for a first use.
            require_sound(&archive.journal().verify(&[keys::log_verifier(&archive)?], None)?)?;
            return restore_to(&archive, &store::postgres(url)?.prepare().map_err(unusable)?);
        }
        let (live, staged) = (self.journal_file(), self.journal_file_aside("restoring"));
        if folder_of(&live).read_dir().is_ok_and(|mut files| files.next().is_some()) {
            return Err(Error::invalid("store_invalid", "is there already")
                .about(files::shown(folder_of(&live)))
                .help("to replace a damaged journal, first move that folder away"));
        }
        let folder = folder_of(&staged);
        // It may be left from an attempt that was interrupted.
        let _ = fs::remove_dir_all(folder);
        files::private_folder(folder).map_err(|error| files::unwritable(folder, error))?;
        let restored = restore_to(&archive, &SqliteStore::open(&staged)?)?;
        rename_folder_of(&staged, &live).map(|()| restored)
    }

    /// The embedded journal's database, with `.suffix` added to its folder's name.
    fn journal_file_aside(&self, suffix: &str) -> PathBuf {
        let file = self.journal_file();
        folder_of(&file).with_extension(suffix).join(file.file_name().unwrap_or_default())
    }
}

fn require_sound(verification: &Verification) -> Result<()> {
    match verification.faults.first() {
        Some(fault) => Err(ambitgate_journal::Error::Damaged(fault.clone()).into()),
        None => Ok(()),
    }
}

fn rename_folder_of(from: &Path, to: &Path) -> Result<()> {
    let (from, to) = (folder_of(from), folder_of(to));
    let renamed = fs::rename(from, to).and_then(|()| files::sync_folder(folder_of(to)));
    renamed.map_err(|error| files::unwritable(to, error))
}
