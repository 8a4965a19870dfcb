//! `serve`.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Arc;

use ambitgate::maintenance::Retention;
use ambitgate::{Engine, Error, Period, Result};
use ambitgate_client::variable;
use ambitgate_journal::PostgresStore;
use ambitgate_server::{Address, Limits, LogLevel, Logs, Server, Settings, TlsFiles, Traces};
use clap::Args;
use serde_json::json;

use crate::trust::ReleaseArgs;
use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "\
Every call needs a token from `token create`. Traces go to $OTEL_EXPORTER_OTLP_ENDPOINT, if set.

Examples:
  ambitgate serve --manifest release/manifest.json --key docs.pub
  ambitgate serve --archive s3://evidence/ambitgate --prune-after 90d
  ambitgate serve --listen 0.0.0.0:7420 --tls-cert gate.pem --tls-key gate.key \\
      --store postgres://ambitgate@db.example.com/ambitgate")]
pub(crate) struct Serve {
    /// HOST:PORT or unix:PATH. Port 0 takes any free one
    #[arg(long, value_name = "ADDRESS", default_value_t)]
    listen: Address,
    /// Serve HTTPS with this PEM certificate chain. A renewed one is used without a restart
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without TLS, because a proxy in front provides it
    #[arg(long, conflicts_with = "tls_cert")]
    plaintext: bool,
    /// Report ready with no default release, as when serving only leases
    #[arg(long)]
    ready_without_release: bool,
    /// The most connections that may be open [default: 2048]
    #[arg(long, value_name = "N")]
    max_connections: Option<NonZeroU16>,
    /// The most calls that run at once for one role [default: 128]
    #[arg(long, value_name = "N")]
    max_calls: Option<NonZeroU16>,
    /// Keep this archive up to date: a folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "URL")]
    archive: Option<String>,
    /// The pause between two runs of the archive
    #[arg(long, value_name = "PERIOD", default_value = "5m", requires = "archive")]
    archive_every: Period,
    /// Prune records that are this old, such as 90d, once the archive holds them
    #[arg(long, value_name = "PERIOD", requires = "archive")]
    prune_after: Option<Period>,
    /// The same database as --store, as a role that may prune [default: $AMBITGATE_PRUNE_STORE]
    #[arg(long, value_name = "URL", requires = "prune_after")]
    prune_store: Option<String>,
    /// off, warn, info, or debug to log calls that succeed too
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
    #[command(flatten)]
    release: ReleaseArgs,
}

impl Serve {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let _logs = Logs::start(self.log_level)?;
        let engine = context.engine()?.with_release(self.release.settings());
        let can_alter = |url: String| PostgresStore::new(&url)?.can_alter_records();
        if context.store().map(can_alter) == Some(Ok(true)) {
            let help = "connect as a role that `journal grant --service` has prepared";
            tracing::warn!(help, "the database role can alter records");
        }
        let retention = self.retention(context, &engine)?.map(|it| (it, self.archive_every));
        Server::start(engine, Settings { retention, ..self.settings()? })?.run(|url| {
            context.print(&json!({"url": url}), |out| writeln!(out, "listening on {url}"))
        })?;
        Ok(Exit::OK)
    }

    fn retention(&self, context: &Context, engine: &Engine) -> Result<Option<Retention>> {
        let Some(archive) = &self.archive else { return Ok(None) };
        let retention = Retention::new(engine.clone(), archive)?;
        let Some(age) = self.prune_after else { return Ok(Some(retention)) };
        let pruner = self.prune_store.clone().or_else(|| variable("AMBITGATE_PRUNE_STORE"));
        let pruner = match pruner {
            Some(_) if context.store().is_none() => {
                return Err(Error::invalid(
                    "usage",
                    "--prune-store is for a journal in PostgreSQL",
                )
                .help("name that with --store; the embedded journal needs no second role"));
            }
            Some(url) => Engine::open_store(context.home()?, Some(&url))?,
            None => engine.clone(),
        };
        retention.prune_after(age, pruner).map(Some)
    }

    fn settings(self) -> Result<Settings> {
        let usual = Limits::default();
        let given = |limit: Option<NonZeroU16>| limit.map(|limit| limit.get().into());
        let tls = self.tls_cert.zip(self.tls_key);
        Ok(Settings {
            listen: self.listen,
            tls: tls.map(|(certificate, key)| TlsFiles { certificate, key }),
            plaintext: self.plaintext,
            ready_without_release: self.ready_without_release,
            limits: Limits {
                connections: given(self.max_connections).unwrap_or(usual.connections),
                calls: given(self.max_calls).unwrap_or(usual.calls),
                ..usual
            },
            traces: Traces::from_environment()?,
            console: Arc::default(),
            retention: None,
        })
    }
}
