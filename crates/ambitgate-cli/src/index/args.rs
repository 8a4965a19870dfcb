//! The flags that name a release and an index.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ambitgate::context::Manifest;
use ambitgate::release::{FetchManifest, ReleaseFiles, locate};
use ambitgate::{Error, Result};
use ambitgate_core::text::quote;
use ambitgate_corpus::index::{IndexError, ManifestRef, Pgvector, Table};
use clap::{Args, ValueEnum};

use super::failure;
use crate::trust::ReleaseArgs;
use crate::{Context, input};

// The release to hold an index against.
#[derive(Args)]
pub(super) struct Target {
    /// The folder that `release build` wrote. It need not be active yet
    #[arg(value_name = "OUT", conflicts_with_all = ["corpus", "manifest"], help_heading = "Release")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    release: ReleaseArgs,
}

impl Target {
    /// Verifies the release and lends its manifest. Nothing is activated or recorded.
    pub fn with<T>(
        &self,
        context: &Context,
        run: impl FnOnce(ManifestRef<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut settings = self.release.settings();
        let corpus = settings.corpus.clone().filter(|_| self.folder.is_none());
        let run = |it: ManifestRef<'_>| run(ManifestRef { corpus: corpus.as_deref(), ..it });
        if let Some(given) = &self.folder {
            // The environment's signature is that of another release.
            (settings.manifest, settings.signature) =
                (Some(given.clone()), self.release.signature.clone());
        }
        let Some(given) = &settings.manifest else {
            if context.remote()?.is_some() {
                let fetch = FetchManifest { corpus: settings.corpus, unless_sha256: None };
                let current = self.release.backend(context)?.call(fetch)?;
                let manifest = Manifest::parse(current.manifest.unwrap_or_default().as_bytes());
                let manifest =
                    &manifest.map_err(|error| Error::unavailable("answer_invalid", error))?;
                return run(ManifestRef::new(manifest, current.manifest_sha256));
            }
            let engine = context.engine()?.with_release(settings);
            return ambitgate::release::with_current_release(&engine, None, |release| {
                run(release.into())
            })?;
        };
        let (manifest, signature) = locate(given, settings.signature.as_deref());
        let release =
            ReleaseFiles::read(&manifest, &signature)?.verify(&settings.trust.load()?, None);
        run((&release.map_err(|error| error.about(input::name(&manifest)))?).into())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Index")]
pub(super) struct StoreArgs {
    /// A JSON Lines export of any store, one chunk on each line
    #[arg(long, value_name = "FILE", required_unless_present = "table", conflicts_with = "table")]
    export: Option<PathBuf>,
    #[command(flatten)]
    table: TableArgs,
}

pub(super) enum Store<'a> {
    Export(&'a Path),
    Pgvector(Box<Pgvector>),
}

impl StoreArgs {
    pub fn open(&self) -> Result<Store<'_>> {
        if let Some(path) = &self.export {
            return Ok(Store::Export(path));
        }
        let store = self.table.connect()?.ok_or_else(|| {
            Error::invalid("usage", "the table's database is not named")
                .help("give --postgres URL, or set AMBITGATE_INDEX_URL")
        })?;
        Ok(Store::Pgvector(Box::new(store)))
    }

    pub fn failure(&self, error: IndexError) -> Error {
        match &self.export {
            Some(path) => failure(error).about(input::name(path)),
            None => failure(error),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Index")]
pub(super) struct TableArgs {
    /// The PostgreSQL table of chunks, as NAME or SCHEMA.NAME
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Its database
    #[arg(long, value_name = "URL", env = "AMBITGATE_INDEX_URL", hide_env_values = true)]
    postgres: Option<String>,
    /// The column of chunk ids [default: the primary key]
    #[arg(long, value_name = "NAME", requires = "table")]
    id_column: Option<String>,
    /// The JSON column that holds the stamp [default: found by its name]
    #[arg(long, value_name = "NAME", requires = "table")]
    metadata_column: Option<String>,
    /// The column of chunks' texts [default: found by its name]
    #[arg(long, value_name = "NAME", requires = "table")]
    text_column: Option<String>,
    /// How queries read the table [default: direct in a framework's table, else joined]
    #[arg(long, value_name = "HOW", requires = "table")]
    queries: Option<Queries>,
    /// In a table that holds several corpora, this one's rows. It may be repeated
    #[arg(long = "where", value_name = "COLUMN=VALUE", requires = "table", value_parser = pair)]
    scope: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Queries {
    /// Through `index filter`, which joins the side table
    Joined,
    /// With no filter, taking each row's own release id
    Direct,
}

impl TableArgs {
    /// The table as the flags describe it.
    pub fn table(&self) -> Result<Option<Table>> {
        let scope = BTreeMap::from_iter(self.scope.iter().cloned());
        if scope.len() < self.scope.len() {
            return Err(Error::invalid("usage", "--where names one column twice"));
        }
        Ok(self.table.as_deref().map(|name| Table {
            id_column: self.id_column.clone(),
            metadata_column: self.metadata_column.clone(),
            text_column: self.text_column.clone(),
            direct: self.queries.map(|queries| queries == Queries::Direct),
            scope,
            ..Table::named(name)
        }))
    }

    /// `None` unless both a table and its database are named.
    pub fn connect(&self) -> Result<Option<Pgvector>> {
        let named = self.postgres.as_deref().zip(self.table()?);
        named.map(|(url, table)| Pgvector::connect(url, table).map_err(failure)).transpose()
    }
}

fn pair(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').ok_or_else(|| format!("{} has no `=`", quote(text)));
    pair.map(|(column, value)| (column.into(), value.into()))
}
