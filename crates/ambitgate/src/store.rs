//! Which store an engine opens.

use ambitgate_journal::{
    self as journal, Archive, ArchiveStore, PostgresStore, SqliteStore, Store,
};

use crate::{Error, Home, Result, files, keys};

/// The store to write to: PostgreSQL at `address`, or else the home's own, made on first use.
pub(crate) fn writable(home: &Home, address: Option<&str>) -> Result<Box<dyn Store>> {
    match address {
        Some(url) => Ok(Box::new(shared(home, url)?)),
        None => Ok(Box::new(embedded(home)?)),
    }
}

/// The store to read: PostgreSQL or an archive at `address`, or else the home's own.
pub(crate) fn readable(home: &Home, address: Option<&str>) -> Result<Box<dyn Store>> {
    let file = home.journal_file();
    match address {
        Some(url) if is_postgres(url) => {
            Ok(Box::new(PostgresStore::connect_existing(url).map_err(unusable)?))
        }
        Some(location) => {
            let archive = Archive::new(location).and_then(|archive| ArchiveStore::open(&archive));
            Ok(Box::new(archive.map_err(unusable)?))
        }
        None if file.exists() => Ok(Box::new(SqliteStore::open_read_only(&file)?)),
        None if keys::has_log_key(home) => {
            let lost = lost(home);
            Err(Error { help: lost.help.clone(), ..Error::refused("journal_lost", lost) })
        }
        None => Err(Error::not_found("journal_missing", "has no journal")
            .about(files::shown(home.path()))
            .help("check --home and AMBITGATE_HOME")),
    }
}

fn embedded(home: &Home) -> Result<SqliteStore> {
    let file = home.journal_file();
    // The key is made after the journal, so this is no first use, even in a race.
    if keys::has_log_key(home) && !file.exists() {
        return Err(lost(home));
    }
    let folder = file.parent().unwrap_or(home.path());
    files::private_folder(folder).map_err(|error| files::unwritable(folder, error))?;
    Ok(SqliteStore::open(&file)?)
}

/// One key signs one log. A second would contradict the first's checkpoints, and know nothing of
/// its revocations and superseded releases.
fn shared(home: &Home, url: &str) -> Result<PostgresStore> {
    let (store, file) = (postgres(url)?, home.journal_file());
    // As above, the key is made after the tables.
    if keys::has_log_key(home) && !file.exists() && !store.has_tables()? {
        return Err(Error::invalid(
            "store_invalid",
            "has a log key, but the database has no journal",
        )
        .about(files::shown(home.path()))
        .help("check the database's name, or start a new home"));
    }
    let store = store.prepare().map_err(unusable)?;
    if !has_records(&store)? {
        if file.exists() && has_records(&SqliteStore::open_read_only(&file)?)? {
            return Err(Error::invalid("store_invalid", "has records that the database lacks")
                .about(files::shown(home.path()))
                .help("bring them along with `journal move`, or start a new home"));
        }
    } else if !keys::has_log_key(home) {
        return Err(Error::invalid("key_missing", "lacks the keys of the database's journal")
            .about(files::shown(home.path()))
            .help("copy the `keys` folder from a home that writes to it"));
    }
    Ok(store)
}

pub(crate) fn postgres(url: &str) -> Result<PostgresStore> {
    if !is_postgres(url) {
        return Err(Error::invalid(
            "store_invalid",
            "the store to write to is not a postgres:// URL",
        )
        .help("an archive can only be read"));
    }
    PostgresStore::new(url).map_err(unusable)
}

/// Mistyped forms count too: taken for a folder, they would be shown with their password.
fn is_postgres(address: &str) -> bool {
    ["postgres:", "postgresql:", "password="].iter().any(|sign| address.contains(sign))
}

pub(crate) fn has_records(store: &dyn Store) -> Result<bool> {
    Ok(store.read()?.head()?.is_some())
}

/// Tells a mistaken address from a store that is down.
pub(crate) fn unusable(error: journal::Error) -> Error {
    match error {
        journal::Error::Invalid(_) => Error::invalid("store_invalid", error),
        _ => error.into(),
    }
}

/// Starting afresh under the same key would forget revocations and superseded releases.
fn lost(home: &Home) -> Error {
    Error::unavailable("evidence_unavailable", "has a log key, but its journal is gone")
        .about(files::shown(home.path()))
        .help("name it with --store, use `journal restore`, or start a new home")
}
