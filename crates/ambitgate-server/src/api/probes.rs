//! Readiness and metrics, which need no token.

use ambitgate::release::{ListCorpora, ReleaseStatus, ShowRelease};
use ambitgate::{Error, Result, maintenance};
use bytes::Bytes;
use hyper::{Response, StatusCode};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Api, for_strangers};
use crate::telemetry::Gauges;
use crate::wire;

pub(super) const PROMETHEUS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Whether the journal can be written and a good release is active.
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
    pub fn release(&self) -> Result<Option<ReleaseStatus>> {
        match self.engine.call(ShowRelease::default()) {
            Err(_) if self.settings.ready_without_release => self.journal_size().map(|_| None),
            shown => shown.map(Some),
        }
    }

    pub(super) fn readyz(&self) -> Response<Bytes> {
        let readiness = self.release().and_then(|release| self.can_record().map(|()| release));
        let (status, release, obstacle) = match readiness {
            Ok(release) => (StatusCode::OK, release, None),
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, None, Some(for_strangers(error))),
        };
        let readiness = Readiness { ready: obstacle.is_none(), release, obstacle };
        wire::response(status, wire::JSON, serde_json::json!(readiness).to_string())
    }

    pub(super) fn scrape(&self) -> Response<Bytes> {
        let (release, records) = (self.release(), self.journal_size().ok());
        let ready = release.is_ok() && self.can_record().is_ok();
        let mut releases = Vec::from_iter(release.ok().flatten());
        let corpora = records.and_then(|_| self.engine.call(ListCorpora {}).ok());
        for corpus in corpora.unwrap_or_default() {
            if releases.first().is_none_or(|own| own.corpus != corpus) {
                releases.extend(self.engine.call(ShowRelease { corpus: Some(corpus) }));
            }
        }
        let policy = records.and_then(|_| ambitgate::lease::policy_identity(&self.engine).ok());
        let gauges =
            Gauges { ready, records, releases, policy, connections: self.connections.count() };
        wire::response(StatusCode::OK, PROMETHEUS, self.metrics.render(&gauges))
    }

    /// Finds out by trying, since a server that is not ready gets no call that could show its
    /// recovery.
    fn can_record(&self) -> Result<()> {
        let _turn = self.trial_write.lock();
        maintenance::try_writing(&self.engine).inspect_err(|Error { code, reason, .. }| {
            tracing::warn!(code = &**code, reason, "the journal cannot be written");
        })
    }

    fn journal_size(&self) -> Result<u64> {
        maintenance::record_count(&self.engine)
    }
}
