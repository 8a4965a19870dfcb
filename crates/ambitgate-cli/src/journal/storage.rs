//! `journal archive`, `restore`, `move` and `grant`.

use ambitgate::api::Backend;
use ambitgate::{Error, Result};
use ambitgate_core::text::{Printable, counted};
use ambitgate_journal::postgres::Role;
use ambitgate_journal::{self as journal, PostgresStore};
use clap::{ArgGroup, Args};
use serde_json::json;

use super::proof::log_keys;
use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "\
S3 is configured by the AWS_* variables. To read an archive, give it as --store.

Examples:
  ambitgate journal archive s3://evidence/ambitgate
  ambitgate journal verify --store s3://evidence/ambitgate --log-key log.key")]
pub(crate) struct Archive {
    /// A folder, or s3://BUCKET/PREFIX
    #[arg(value_name = "URL")]
    location: String,
    /// The journal's public key, or a file of them [default: the home's own]
    #[arg(long, value_name = "KEY")]
    log_key: Vec<String>,
}

impl Archive {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Backend::Embedded(engine) = context.reader()? else { return Err(not_remote()) };
        let archived =
            ambitgate::maintenance::archive(&engine, &self.location, &log_keys(&self.log_key)?)?;
        context.report(&archived, |out| {
            writeln!(
                out,
                "archived {}, {} in all",
                counted(archived.new_records, "new record"),
                archived.records
            )
        })
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate journal restore s3://evidence/ambitgate")]
pub(crate) struct Restore {
    /// A folder, or s3://BUCKET/PREFIX
    #[arg(value_name = "URL")]
    location: String,
    /// An empty PostgreSQL database to restore into [default: --store, else the home]
    #[arg(long, value_name = "URL")]
    into: Option<String>,
}

impl Restore {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let into = self.into.or_else(|| context.store());
        let restored = home(context)?.restore_journal(&self.location, into.as_deref())?;
        context.report(&restored, |out| {
            writeln!(out, "restored {}", counted(restored.records, "record"))?;
            restored.elsewhere.iter().try_for_each(|it| writeln!(out, "as before, {it}"))?;
            writeln!(out, "repeat any revocation or activation made after the last of them")
        })
    }
}

#[derive(Args)]
#[command(after_help = "\
Evidence ids, checkpoints, leases and tokens stay valid. Afterwards the home needs --store.

Example:
  ambitgate journal move postgres://owner@db.internal/ambitgate")]
pub(crate) struct Move {
    /// The database. The password may be in $PGPASSWORD
    #[arg(value_name = "URL")]
    database: String,
}

impl Move {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let moved = home(context)?.move_journal(&self.database)?;
        context.report(&moved, |out| {
            writeln!(out, "moved {}", counted(moved.records, "record"))?;
            writeln!(out, "from now on, name the database with --store or AMBITGATE_STORE")
        })
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("roles").required(true).multiple(true), after_help = "Example:
  ambitgate journal grant postgres://owner@db.internal/ambitgate --service ambitgate")]
pub(crate) struct Grant {
    /// The database, as the role that owns the tables. The password may be in $PGPASSWORD
    #[arg(value_name = "URL")]
    database: String,
    /// A role that may read and append, but neither change nor delete a record
    #[arg(long, value_name = "ROLE", group = "roles")]
    service: Vec<String>,
    /// A role that may also delete records, for `journal prune`. Keep it from the service
    #[arg(long, value_name = "ROLE", group = "roles")]
    pruner: Vec<String>,
    /// A role that may only read
    #[arg(long, value_name = "ROLE", group = "roles")]
    auditor: Vec<String>,
}

impl Grant {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let grants = [
            (&self.service, Role::Service, "read and append"),
            (&self.pruner, Role::Pruner, "read, append and prune"),
            (&self.auditor, Role::Auditor, "read"),
        ];
        let grants = grants
            .iter()
            .flat_map(|&(names, role, may)| names.iter().map(move |name| (name, role, may)));
        let grants = Vec::from_iter(grants);
        if grants.iter().any(|a| grants.iter().any(|b| a.0 == b.0 && a.1 != b.1)) {
            let reason = "one role cannot be two of --service, --pruner and --auditor";
            return Err(Error::invalid("usage", reason));
        }
        let granted = PostgresStore::connect(&self.database).and_then(|store| {
            grants.iter().try_for_each(|&(name, role, _)| store.grant(name, role))
        });
        granted.map_err(|error| match error {
            journal::Error::Invalid(_) => Error::invalid("store_invalid", error),
            _ => error.into(),
        })?;
        let roles =
            json!({"service": self.service, "pruner": self.pruner, "auditor": self.auditor});
        context.report(&roles, |out| {
            grants
                .iter()
                .try_for_each(|(name, _, may)| writeln!(out, "{} may {may}", Printable(name)))
        })
    }
}

fn home(context: &Context) -> Result<ambitgate::Home> {
    context.remote()?.map_or_else(|| context.home(), |_| Err(not_remote()))
}

pub(crate) fn not_remote() -> Error {
    Error::invalid("usage", "this command works on the journal itself, not through a server")
        .help("run it without --url and AMBITGATE_URL")
}
