//! The engine, and how it is opened.

use std::sync::Arc;

use ambitgate_journal::{Journal, SqliteStore, Store};

use crate::evidence::{Manifests, registry};
use crate::lease::Leases;
use crate::release::{ReleaseSettings, Releases};
use crate::{Error, Home, Result, files, keys};

/// Decides, records, then answers. Clones are cheap and share everything.
///
/// Any number of threads may use one, and any number of processes may open the same home. Calls
/// block until their record is durable; concurrent ones share a commit.
#[derive(Clone)]
pub struct Engine {
    shared: Arc<Shared>,
    release: Arc<ReleaseSettings>,
}

struct Shared {
    home: Home,
    journal: Journal,
    writable: bool,
    releases: Releases,
    manifests: Manifests,
    leases: Leases,
}

impl Engine {
    /// Opens a home with its embedded journal, creating both on first use.
    pub fn open(home: Home) -> Result<Self> {
        Self::open_store(home, None)
    }

    /// Opens a home's keys and policy over the journal at `store`, or over its embedded one.
    pub fn open_store(home: Home, store: Option<&str>) -> Result<Self> {
        let store = match store {
            Some(address) => connect(address)?,
            None => {
                let file = home.journal_file();
                // The key is made after the journal, so this is no first use, even in a race.
                if keys::has_log_key(&home) && !file.exists() {
                    return Err(lost(&home));
                }
                let folder = file.parent().unwrap_or(home.path());
                files::private_folder(folder).map_err(|error| files::unwritable(folder, error))?;
                Box::new(SqliteStore::open(&file)?)
            }
        };
        let (key, keys_home) = (keys::log_key(&home)?, home.clone());
        let journal = Journal::new(store, Some(key), registry().kinds().clone())?;
        Ok(Self::new(home, journal.with_key_source(move || keys::log_keys_now(&keys_home)), true))
    }

    /// Opens a journal to read, verify and replay it. It needs no secret key and changes nothing.
    pub fn open_read_only(home: Home, store: Option<&str>) -> Result<Self> {
        let file = home.journal_file();
        let store = match store {
            Some(address) => connect(address)?,
            None if file.exists() => Box::new(SqliteStore::open_read_only(&file)?),
            None if keys::has_log_key(&home) => {
                return Err(Error::refused("journal_lost", lost(&home)));
            }
            None => {
                return Err(Error::not_found("journal_missing", "has no journal")
                    .about(files::shown(home.path()))
                    .help("check --home and AMBITGATE_HOME"));
            }
        };
        Ok(Self::new(home, Journal::new(store, None, registry().kinds().clone())?, false))
    }

    /// The same engine, with a gate that enforces `release`.
    #[must_use]
    pub fn with_release(&self, release: ReleaseSettings) -> Self {
        Self { shared: self.shared.clone(), release: Arc::new(release.anchored()) }
    }

    pub fn home(&self) -> &Home {
        &self.shared.home
    }

    pub fn journal(&self) -> &Journal {
        &self.shared.journal
    }

    fn new(home: Home, journal: Journal, writable: bool) -> Self {
        let (releases, manifests, leases) = Default::default();
        let shared = Shared { home, journal, writable, releases, manifests, leases };
        Self { shared: Arc::new(shared), release: Arc::default() }
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.shared.writable
    }

    pub(crate) fn release_settings(&self) -> &ReleaseSettings {
        &self.release
    }

    pub(crate) fn releases(&self) -> &Releases {
        &self.shared.releases
    }

    pub(crate) fn manifests(&self) -> &Manifests {
        &self.shared.manifests
    }

    /// What this engine keeps in memory for leases.
    pub fn leases(&self) -> &Leases {
        &self.shared.leases
    }
}

fn connect(_address: &str) -> Result<Box<dyn Store>> {
    Err(Error::invalid("store_invalid", "the store is not a postgres:// URL or an archive"))
}

/// Starting afresh under the same key would forget revocations and superseded releases.
fn lost(home: &Home) -> Error {
    Error::unavailable("evidence_unavailable", "has a log key, but its journal is gone")
        .about(files::shown(home.path()))
        .help("restore the journal, name it with --store, or start a new home")
}
