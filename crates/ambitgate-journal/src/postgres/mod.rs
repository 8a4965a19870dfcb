//! The shared store: one PostgreSQL database for any number of stateless replicas.

mod held;
mod index;
mod log;
mod outage;
mod pool;
mod removal;
mod schema;

use std::sync::Arc;
use std::time::Instant;

use ambitgate_core::Digest;
use ambitgate_core::text::quote;
use ambitgate_postgres::{Address, ConnectError};

pub use self::outage::HOLD;
use self::outage::Outage;
use self::pool::{Pool, Server};
pub use self::schema::Role;
use crate::runtime::Runtime;
use crate::store::{Holding, IndexUpdate, IndexView, Term, Transaction, View};
use crate::{Error, Result, Store};

/// A journal in the schema `ambitgate` of a PostgreSQL database.
///
/// It opens up to 16 connections as it needs them, and opens them again after an outage. For
/// the first [`HOLD`] of one, new calls wait.
pub struct PostgresStore {
    // A search holds an index connection while it takes a reader, and a writer may read. With a
    // pool for each, none of them waits for a connection that it holds itself.
    writer: Pool,
    readers: Pool,
    index: Pool,
}

impl PostgresStore {
    /// Connects to libpq's `url`, and [prepares](Self::prepare) the database.
    pub fn connect(url: &str) -> Result<Self> {
        Self::new(url)?.prepare()
    }

    /// Connects to a journal that exists, and creates nothing. This suits an auditor.
    pub fn connect_existing(url: &str) -> Result<Self> {
        let store = Self::at(Address::parse(url)?, false)?;
        schema::check(&store.readers.session()?)?;
        Ok(store)
    }

    /// Reads the URL of a database to write to, and does not connect yet.
    pub fn new(url: &str) -> Result<Self> {
        Self::at(Address::parse(url)?.primary()?, true)
    }

    fn at(address: Address, is_written: bool) -> Result<Self> {
        let (runtime, outage) = (Runtime::new()?, Outage::default());
        let server = Arc::new(Server { address, runtime, is_written, outage });
        let pool = |size| Pool::new(&server, size);
        Ok(Self { writer: pool(1), readers: pool(12), index: pool(3) })
    }

    /// Whether the journal's tables exist.
    pub fn has_tables(&self) -> Result<bool> {
        Ok(schema::version(&self.readers.session()?)? > 0)
    }

    /// Makes the database ready for writing: creates the tables if there are none.
    pub fn prepare(self) -> Result<Self> {
        schema::migrate(&self.readers.session()?)?;
        Ok(self)
    }

    /// Gives the existing database role `name` what `role` needs, and nothing else. The tables'
    /// owner calls this.
    pub fn grant(&self, name: &str, role: Role) -> Result<()> {
        let session = self.readers.session()?;
        let exists = "SELECT true FROM pg_roles WHERE rolname::text = $1";
        if session.value::<bool>(exists, &[&name])?.is_none() {
            return Err(Error::Invalid(format!("the database has no role {}", quote(name))));
        }
        if role == Role::Pruner {
            if !removal::has_remnants(&session)? {
                schema::add_pruning(&session)?;
            }
            // Granting starts by revoking, and the owner has all that a pruner needs.
            if schema::is_owner(&session, name)? {
                return Ok(());
            }
        } else if schema::can_alter_records(&session, Some(name))? {
            let name = quote(name);
            return Err(Error::Invalid(format!("role {name} can alter records; use another")));
        }
        schema::grant(&session, name, role)
    }

    /// Whether the connected role could change or delete a record, as the tables' owner can.
    pub fn can_alter_records(&self) -> Result<bool> {
        schema::can_alter_records(&self.readers.session()?, None)
    }
}

impl Store for PostgresStore {
    fn read(&self) -> Result<Box<dyn View + '_>> {
        Ok(Box::new(log::Log::read(&self.readers)?))
    }

    fn write(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(log::Log::write(&self.writer)?))
    }

    fn put_blob(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        log::put_blob(&self.readers.session()?, digest, bytes)
    }

    fn index(&self) -> Result<Option<Box<dyn IndexView + '_>>> {
        Ok(Some(Box::new(index::Index::read(&self.index)?)))
    }

    fn update_index(&self, update: &IndexUpdate) -> Result<()> {
        index::update(&self.index, update)
    }

    fn trim_index(&self, terms: &[Term], start: u64) -> Result<()> {
        index::trim(&self.index, terms, start)
    }

    fn require_prunable(&self) -> Result<()> {
        removal::require_privilege(&self.readers.session()?)
    }

    fn holding(&self) -> Option<&dyn Holding> {
        Some(self)
    }

    fn last_outage(&self) -> Option<Instant> {
        self.writer.server.outage.last_failure()
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Url(_) => Self::Invalid(error.to_string()),
            ConnectError::NotReady(why) | ConnectError::Failed(why) => Self::Unavailable(why),
        }
    }
}

const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// Each statement must see what was committed while this one waited for its lock. And a replica
/// that freezes or vanishes while holding the lock must lose it.
const BEGIN_WRITE: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '10s'";
