//! Keeping a vector index in step with a release.
//!
//! Whatever the store, its chunks stream through an [`Auditor`] for an audit, or through a
//! [`Planner`] for the steps that put them right. A [`Filter`] keeps what the gate would deny out
//! of a query's results. Memory follows the size of the release, never that of the index.

mod audit;
mod chunk;
mod corpora;
mod error;
mod export;
mod export_line;
mod filter;
mod pgvector;
mod plan;
mod report;

pub use audit::{Action, Audit, Auditor, Fault, Finding, ManifestRef};
pub use chunk::{Chunk, keys};
pub use corpora::corpus_sample;
pub use error::IndexError;
pub use export::{Export, Rewrite};
pub use filter::Filter;
pub use pgvector::{Pgvector, Prepared, SqlFilter, Staging, SyncOptions, Table};
pub use plan::{Change, Plan, Planner, Step};
pub use report::Report;
