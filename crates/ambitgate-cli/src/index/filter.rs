//! `index filter`.

use ambitgate::{Error, Period, Result};
use ambitgate_core::text::{Printable, counted};
use ambitgate_corpus::index::{Filter, ManifestRef, keys};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::args::{TableArgs, Target};
use super::failure;
use crate::{Context, Exit};

#[derive(Args)]
pub(crate) struct PrintFilter {
    /// The store whose query it goes in [default: pgvector, if --table is given]
    #[arg(long = "for", value_name = "STORE", required_unless_present = "table")]
    dialect: Option<Dialect>,
    /// Also leave out the sources that expire within this time, such as `1h`
    #[arg(long, value_name = "PERIOD")]
    valid_for: Option<Period>,
    /// What precedes the stamp's names in Chroma or Qdrant, such as `metadata.ambitgate_`
    #[arg(long, value_name = "TEXT", default_value = keys::PREFIX, conflicts_with = "table")]
    key_prefix: String,
    /// In Chroma or Qdrant, list each source and its digest if there are no more than this many
    #[arg(long, value_name = "COUNT", default_value_t = Filter::MAX_SOURCES, conflicts_with = "table")]
    max_sources: usize,
    #[command(flatten)]
    table: TableArgs,
    #[command(flatten)]
    pub(super) target: Target,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dialect {
    Pgvector,
    Chroma,
    Qdrant,
}

impl PrintFilter {
    pub fn run(&self, context: &Context, manifest: ManifestRef<'_>) -> Result<Exit> {
        let now = ambitgate::now();
        let until = self.valid_for.map_or(now, |period| period.after(now));
        let filter = Filter::listing(&manifest, until, self.max_sources);
        let as_json = |value: Value| (terminal_safe(&value.to_string()), value, filter.valid_until);
        let (text, value, valid_until) = match (self.dialect, self.table.table()?) {
            (Some(Dialect::Chroma), None) => as_json(filter.chroma(&self.key_prefix)),
            (Some(Dialect::Qdrant), None) => as_json(filter.qdrant(&self.key_prefix)),
            (Some(Dialect::Pgvector) | None, Some(table)) => {
                // With no database named, the flags alone describe the table.
                let sql = match self.table.connect()? {
                    Some(mut store) => store.filter(manifest, until).map_err(failure)?,
                    None => table.filter(&filter, manifest.sha256),
                };
                (format!("SELECT {}\nFROM {}", sql.columns, sql.from), json!(sql), None)
            }
            _ => return Err(Error::invalid("usage", "pgvector, and only pgvector, takes --table")),
        };
        let compares_digests = filter.digests.is_some() || self.table.table()?.is_some();
        let answer = json!({
            "release_id": filter.release_id,
            "manifest_sha256": manifest.sha256,
            "valid_until": valid_until,
            "compares_digests": compares_digests,
            "filter": value,
        });
        context.print(&answer, |out| {
            text.lines().try_for_each(|line| writeln!(out, "{}", Printable(line)))
        })?;
        if let Some(time) = valid_until.filter(|_| !context.json()) {
            eprintln!("make a new filter before {time}, when the next source expires");
        }
        if !context.json() && !compares_digests && valid_until.is_some() {
            eprintln!("past --max-sources, a filter compares no digests; sync after each release");
        }
        let early = filter.expired.len() - Filter::new(&manifest, now).expired.len();
        if early > 0 {
            let all = counted(manifest.sources().len() as u64, "source");
            eprintln!("--valid-for leaves out {early} of {all}, which expire within that time");
        }
        Ok(Exit::OK)
    }
}

/// The same JSON in printable ASCII, so that making it safe to show cannot change an id.
fn terminal_safe(json: &str) -> String {
    let escaped = json.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    escaped.collect()
}
