//! Opening an engine, which joins its layers.

use ambitgate_journal::{Archive, JoinedStore, Journal, Store};

use crate::engine::Access;
use crate::records::registry;
use crate::{Engine, Home, Result, approval, keys, store};

impl Engine {
    /// Opens a home with its embedded journal, creating both on first use.
    pub fn open(home: Home) -> Result<Self> {
        Self::open_store(home, None)
    }

    /// Opens a home's keys and policy over the PostgreSQL database at `store`, or over its
    /// embedded journal.
    pub fn open_store(home: Home, store: Option<&str>) -> Result<Self> {
        let access = if store.is_some() { Access::Replica } else { Access::Embedded };
        let store = store::writable(&home, store)?;
        let (key, keys_home) = (keys::log_key(&home)?, home.clone());
        let journal = Journal::new(store, Some(key), registry().kinds().clone())?;
        Ok(Self::assembled(
            home,
            journal.with_key_source(move || keys::log_keys_now(&keys_home)),
            access,
        ))
    }

    /// Opens a journal to read, verify and replay it. It needs no secret key and changes nothing.
    /// `store` may also name an archive.
    pub fn open_read_only(home: Home, store: Option<&str>) -> Result<Self> {
        let store = store::readable(&home, store)?;
        Self::reading(home, store)
    }

    /// As [`open_read_only`](Self::open_read_only), and reads what has been pruned from `archive`.
    pub fn open_with_archive(home: Home, store: Option<&str>, archive: &str) -> Result<Self> {
        let store = store::readable(&home, store)?;
        let joined = Archive::new(archive).and_then(|archive| JoinedStore::open(store, &archive));
        Self::reading(home, Box::new(joined.map_err(store::unusable)?))
    }

    pub(crate) fn reading(home: Home, store: Box<dyn Store>) -> Result<Self> {
        Ok(Self::assembled(
            home,
            Journal::new(store, None, registry().kinds().clone())?,
            Access::ReadOnly,
        ))
    }

    fn assembled(home: Home, journal: Journal, access: Access) -> Self {
        // Arguments that waited for a person go with their lease, which has ended even if this fails.
        Self::new(home, journal, access, |engine| drop(approval::tidy_approvals(engine)))
    }
}
