//! An append-only Merkle log and its stores.
//!
//! A [`Journal`] records [`Event`]s as the leaves of an RFC 6962 tree and signs the tree's head at
//! every commit. Events may change [`Table`]s, in the same transaction, so the tables can always
//! be rebuilt from the log and checked against it. The stored format is described in
//! `docs/journal-format.md`.

#![forbid(unsafe_code)]

pub mod account;
mod archive;
mod blobs;
mod checkpoint;
mod clock;
mod copy;
mod elsewhere;
mod entry;
mod error;
mod event;
mod head;
mod held;
mod id;
mod journal;
mod key;
mod kinds;
pub mod postgres;
mod prune;
mod pruned;
mod receipt;
mod rotation;
mod runtime;
mod scan;
mod search;
mod snapshot;
mod sqlite;
pub mod store;
mod tables;
mod tree;
mod verify;
mod write;

pub use archive::{Archive, ArchiveStore, Archived, JoinedStore};
pub use checkpoint::Checkpoint;
pub use clock::ClockConfirmed;
pub use elsewhere::Elsewhere;
pub use entry::Entry;
pub use error::{Error, Result};
pub use event::Event;
pub use id::EvidenceId;
pub use journal::Journal;
pub use key::{LogKey, LogVerifier};
pub use kinds::Kinds;
pub use postgres::PostgresStore;
pub use prune::{Keep, PruneReport};
pub use pruned::Pruned;
pub use receipt::Receipt;
pub use rotation::KeyRotated;
pub use search::Query;
pub use snapshot::Snapshot;
pub use sqlite::{ForkPause, SqliteStore};
pub use store::Store;
pub use tables::{MemoryTables, State, Table, Tables};
pub use verify::Verification;
pub use write::Tx;
