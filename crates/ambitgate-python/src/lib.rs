//! `ambitgate._native`, on which the Python package is built. It holds no rule.
//!
//! Whatever can wait does so detached from the interpreter, so that other threads run.

mod candidates;
mod connection;
mod convert;
mod fork;
mod pgvector;
mod prompt;
mod release;
mod settings;
mod store;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use ambitgate_corpus::index::keys;

    #[pymodule_export]
    use super::{
        connection::Connection,
        fork::{after_fork, before_fork},
        pgvector::Pgvector,
        prompt::chunks_in,
        release::{Release, stamp},
        store::{audit, plan, restamp},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const KEY_PREFIX: &str = keys::PREFIX;
    #[pymodule_export]
    const SOURCE_ID: &str = keys::SOURCE_ID;
    #[pymodule_export]
    const SOURCE_CONTENT_SHA256: &str = keys::SOURCE_CONTENT_SHA256;
    #[pymodule_export]
    const CONTEXT_RELEASE_ID: &str = keys::CONTEXT_RELEASE_ID;
}
