//! Readiness and metrics, which need no token.

use ambitgate::release::{ListCorpora, ReleaseStatus, ShowRelease};
use ambitgate::{Error, Result};
use bytes::Bytes;
use hyper::{Response, StatusCode};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Api, for_strangers};
use crate::telemetry::Gauges;
use crate::wire;

pub(super) const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Whether the journal answers and a good release is active.
#[derive(Serialize, JsonSchema)]
pub(super) struct Readiness {
    ready: bool,
    #[serde(flatten)]
    release: Option<ReleaseStatus>,
    #[serde(flatten)]
    obstacle: Option<Error>,
}

impl Api {
    /// The release that the gate would use now, unless the server is meant to run without one.
    pub fn readiness(&self) -> Result<Option<ReleaseStatus>> {
        match self.engine.call(ShowRelease::default()) {
            Err(_) if self.settings.ready_without_release => self.journal_size().map(|_| None),
            shown => shown.map(Some),
        }
    }

    pub(super) fn readyz(&self) -> Response<Bytes> {
        let (status, release, obstacle) = match self.readiness() {
            Ok(release) => (StatusCode::OK, release, None),
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, None, Some(for_strangers(error))),
        };
        let readiness = Readiness { ready: obstacle.is_none(), release, obstacle };
        wire::response(status, wire::JSON, serde_json::json!(readiness).to_string())
    }

    pub(super) fn scrape(&self) -> Response<Bytes> {
        let (readiness, records) = (self.readiness(), self.journal_size().ok());
        let ready = readiness.is_ok();
        let mut releases = Vec::from_iter(readiness.ok().flatten());
        let corpora = records.and_then(|_| self.engine.call(ListCorpora {}).ok());
        for corpus in corpora.unwrap_or_default() {
            if releases.first().is_none_or(|own| own.corpus != corpus) {
                releases.extend(self.engine.call(ShowRelease { corpus: Some(corpus) }));
            }
        }
        let gauges = Gauges { ready, records, releases, connections: self.connections.count() };
        wire::response(StatusCode::OK, PROMETHEUS, self.metrics.render(&gauges))
    }

    fn journal_size(&self) -> Result<u64> {
        self.engine.journal().read(|snapshot| Ok(snapshot.size()))
    }
}
