//! `ambitgate._native`, on which the Python package is built. It holds no rule.
//!
//! Whatever can wait does so detached from the interpreter, so that other threads run.

mod authoring;
mod candidates;
mod chunk;
mod connection;
mod convert;
mod fork;
mod ingestion;
mod pgvector;
mod prompt;
mod release;
mod settings;
mod store;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use ambitgate::context::stamp_keys;
    use ambitgate_corpus::index::keys;

    #[pymodule_export]
    use super::{
        authoring::{activate, build, keygen, sign, snapshot},
        chunk::Chunk,
        connection::Connection,
        fork::{after_fork, before_fork},
        ingestion::{IngestionKey, require_key, stamp_text},
        pgvector::Pgvector,
        prompt::chunks_in,
        release::{Release, stamp},
        store::{Plan, audit, condition},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const KEY_PREFIX: &str = keys::PREFIX;
    #[pymodule_export]
    const TEXT: &str = keys::TEXT;
    #[pymodule_export]
    const TEXT_NAMES: [&str; 6] = keys::TEXT_NAMES;
    #[pymodule_export]
    const MAX_SOURCES: usize = ambitgate_corpus::index::Filter::MAX_SOURCES;
    #[pymodule_export]
    const SOURCE_ID: &str = keys::SOURCE_ID;
    #[pymodule_export]
    const SOURCE_CONTENT_SHA256: &str = keys::SOURCE_CONTENT_SHA256;
    #[pymodule_export]
    const CONTEXT_RELEASE_ID: &str = keys::CONTEXT_RELEASE_ID;
    #[pymodule_export]
    const CHUNK_SHA256: &str = stamp_keys::CHUNK_SHA256;
    #[pymodule_export]
    const CHUNK_SIGNATURE: &str = stamp_keys::CHUNK_SIGNATURE;
    #[pymodule_export]
    const METADATA_STAMP: &str = stamp_keys::METADATA_STAMP;
    #[pymodule_export]
    const CORPUS: &str = stamp_keys::CORPUS;
    #[pymodule_export]
    const CORPUS_SAMPLE: &str = keys::CORPUS_SAMPLE;
}
