//! A place where a journal is kept, which a test can open any number of times.

use std::path::PathBuf;

use ambitgate_journal::store::Batch;
use ambitgate_journal::{Journal, LogKey, PostgresStore, SqliteStore, Store};
use tempfile::TempDir;

use crate::events::{append, kinds, noted, paid};

pub struct Place {
    pub key: LogKey,
    pub folder: TempDir,
    url: Option<String>,
}

impl Place {
    pub fn sqlite() -> Self {
        Self { key: LogKey::generate().unwrap(), folder: tempfile::tempdir().unwrap(), url: None }
    }

    pub fn postgres(url: String) -> Self {
        Self { url: Some(url), ..Self::sqlite() }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("journal.db")
    }

    pub fn store(&self) -> Box<dyn Store> {
        match &self.url {
            Some(url) => Box::new(PostgresStore::connect(url).unwrap()),
            None => Box::new(SqliteStore::open(&self.path()).unwrap()),
        }
    }

    pub fn open(&self) -> Journal {
        self.open_with(&self.key)
    }

    pub fn open_with(&self, key: &LogKey) -> Journal {
        Journal::new(self.store(), Some(key.clone()), kinds()).unwrap()
    }

    pub fn open_read_only(&self) -> Journal {
        let store: Box<dyn Store> = match &self.url {
            Some(url) => Box::new(PostgresStore::connect_existing(url).unwrap()),
            None => Box::new(SqliteStore::open_read_only(&self.path()).unwrap()),
        };
        Journal::new(store, None, kinds()).unwrap()
    }

    pub fn faults(&self, earlier: Option<&str>) -> Vec<String> {
        let verification = self.open_read_only().verify(&[self.key.verifier()], earlier).unwrap();
        assert_eq!(verification.valid, verification.faults.is_empty());
        verification.faults
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(self.faults(None), [""; 0]);
    }

    /// Sets a table row as someone would who knows the store's format.
    pub fn forge_row(&self, key: &str, value: &str) {
        let store = self.store();
        let transaction = store.write().unwrap();
        let (head, changes) = (transaction.head().unwrap(), [(key.into(), Some(value.into()))]);
        transaction
            .commit(&Batch { changes: changes.into(), ..Batch::default() }, &head.unwrap())
            .unwrap();
    }

    /// Empties the SQLite database, and leaves no sign of what it held.
    pub fn wipe(&self) {
        self.edit("DELETE FROM records; DELETE FROM head; DELETE FROM state");
        std::fs::remove_file(self.folder.path().join("journal.db-size")).unwrap();
    }

    /// Edits the SQLite database behind the journal's back.
    pub fn edit(&self, sql: &str) {
        rusqlite::Connection::open(self.path()).unwrap().execute_batch(sql).unwrap();
    }
}

/// Appends `count` records of both kinds, each in a commit of its own.
pub fn fill(journal: &Journal, count: u64) {
    for n in 0..count {
        match n % 3 {
            0 => append(journal, paid(&format!("account-{}", n % 2), 1 + n as i64)),
            _ => append(journal, noted(&format!("note {n}"))),
        }
        .unwrap();
    }
}

pub fn size(journal: &Journal) -> u64 {
    journal.read(|snapshot| ambitgate_journal::Result::<_>::Ok(snapshot.size())).unwrap()
}
