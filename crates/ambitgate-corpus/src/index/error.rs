//! What can go wrong, and the remedy for each.

use std::io;

use ambitgate_core::text::quote;
use ambitgate_postgres::ConnectError;
use ambitgate_signing::KeyError;

use crate::Edition;

#[derive(Debug, thiserror::Error)]
pub enum IndexError {
    #[error(
        "the plan deletes {deleted} of the corpus's {chunks} chunks, which is more than a quarter"
    )]
    MassDelete { deleted: u64, chunks: u64 },
    #[error("the plan deletes chunks that seem to be another corpus's ({foreign} of {deleted})")]
    OtherCorpus { deleted: u64, foreign: u64 },
    #[error("line {line}: {message}")]
    Export { line: u64, message: String },
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("PostgreSQL: {0}")]
    Database(String),
    #[error("the database has no table {}", quote(.0))]
    NoTable(String),
    #[error("table {} has no {what}", quote(.table))]
    Layout { table: String, what: String, setting: &'static str },
    #[error("table {} holds several corpora, one of them at {}", quote(.table), quote(.scope))]
    Shared { table: String, scope: String },
    #[error("table `ambitgate_releases` is not a side table that this version can use")]
    ForeignSideTable,
    #[error("the side table does not have release {0}")]
    NotStaged(Edition),
    #[error("the release's ingestion key: {0}")]
    Key(#[from] KeyError),
    #[error("cannot {doing}: {cause}")]
    Io { doing: &'static str, cause: io::Error },
}

impl IndexError {
    /// What to do about it.
    pub fn help(&self) -> Option<String> {
        Some(match self {
            Self::MassDelete { deleted, .. } => format!(
                "check that the release is this index's and was built from a complete listing; \
                 if it is, add `--confirm-delete {deleted}`"
            ),
            Self::OtherCorpus { deleted, .. } => format!(
                "select this corpus's chunks with `--where`, or export only those; \
                 if they are all this one's, add `--confirm-delete {deleted}`"
            ),
            Self::Export { .. } => "an export has one JSON object on each line, with the chunk's \
                `id` and its stamp; `jq -c '.[]'` turns an array into that"
                .into(),
            Self::NoTable(_) => {
                "give `--table NAME` or `SCHEMA.NAME`, in its exact letter case".into()
            }
            Self::Layout { setting, .. } => format!("name the right column with `{setting}`"),
            Self::Shared { .. } => "select one with `--where COLUMN=VALUE`".into(),
            Self::ForeignSideTable => {
                "rename that table, or upgrade ambitgate if it made it".into()
            }
            Self::NotStaged(_) => "stage it first, with `ambitgate index sync --apply`".into(),
            Self::Key(_) => "build the release again with a key from `release keygen`".into(),
            Self::Connect(_) | Self::Database(_) | Self::Io { .. } => return None,
        })
    }

    pub(super) fn io<E: Into<io::Error>>(doing: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::Io { doing, cause: cause.into() }
    }
}

impl From<tokio_postgres::Error> for IndexError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Database(ambitgate_postgres::describe(&error))
    }
}
