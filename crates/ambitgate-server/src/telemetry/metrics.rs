//! Metrics, for Prometheus.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use ambitgate::Digest;
use ambitgate::api::Operation as _;
use ambitgate::context::Reason;
use ambitgate::gate::{GateRequest, Status};
use ambitgate::release::ReleaseStatus;
use hyper::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::Facts;

/// The upper bounds of the latency buckets, in seconds.
const BOUNDS: [f64; 13] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];

type Labels<const N: usize> = [(&'static str, String); N];

pub(crate) struct Metrics {
    requests: Family<Labels<2>, Counter>,
    decisions: Family<Labels<3>, Counter>,
    latency: Family<[(&'static str, &'static str); 1], Histogram>,
    screened_chunks: Counter,
    pub refused_connections: Counter,
    failing_tasks: Family<[(&'static str, &'static str); 1], Gauge>,
}

/// What is looked up for each scrape.
pub(crate) struct Gauges {
    pub ready: bool,
    pub records: Option<u64>,
    pub releases: Vec<ReleaseStatus>,
    /// The root policy's digest, and whether it comes from a file.
    pub policy: Option<(Digest, bool)>,
    pub connections: usize,
}

impl Metrics {
    /// The series that alerts watch start at zero: `rate()` misses the event that creates one.
    pub fn new(operations: impl Iterator<Item = &'static str>) -> Self {
        let (requests, decisions, screened_chunks, refused_connections, failing_tasks) =
            Default::default();
        let latency = Family::new_with_constructor((|| Histogram::new(BOUNDS)) as fn() -> _);
        let metrics = Self {
            requests,
            decisions,
            latency,
            screened_chunks,
            refused_connections,
            failing_tasks,
        };
        operations.for_each(|name| metrics.add_request(name, StatusCode::SERVICE_UNAVAILABLE, 0));
        for reason in Reason::ALL {
            metrics.add_decision(GateRequest::NAME, Status::Fail.as_str(), &reason.to_string(), 0);
        }
        metrics
    }

    pub fn count(
        &self,
        operation: &'static str,
        status: StatusCode,
        time: Duration,
        facts: &Facts,
    ) {
        self.add_request(operation, status, 1);
        self.latency.get_or_create(&[("operation", operation)]).observe(time.as_secs_f64());
        self.screened_chunks.inc_by(facts.screened as u64);
        if let Some(decision) = facts.decision {
            self.add_decision(operation, decision, facts.code().unwrap_or_default(), 1);
        }
    }

    pub fn set_failing(&self, task: &'static str, is_failing: bool) {
        self.failing_tasks.get_or_create(&[("task", task)]).set(is_failing.into());
    }

    pub fn render(&self, gauges: &Gauges) -> String {
        let (mut page, mut text) = (Registry::with_prefix("ambitgate"), String::new());
        page.register("decisions", "Decisions, by status and main reason", self.decisions.clone());
        page.register("screened_chunks", "Stale chunks left out", self.screened_chunks.clone());
        page.register("requests", "Calls, by HTTP status", self.requests.clone());
        page.register("request_duration_seconds", "Time to answer a call", self.latency.clone());
        page.register("connections_refused", "Over the limit", self.refused_connections.clone());
        page.register("task_failing", "1 if its last run failed", self.failing_tasks.clone());
        gauges.register(&mut page);
        // Writing to a string does not fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &page);
        text
    }

    fn add_request(&self, operation: &str, status: StatusCode, count: u64) {
        let labels = [("operation", operation.into()), ("code", status.as_str().into())];
        self.requests.get_or_create(&labels).inc_by(count);
    }

    fn add_decision(&self, operation: &str, status: &str, reason: &str, count: u64) {
        let labels = [("operation", operation), ("status", status), ("reason", reason)];
        self.decisions.get_or_create(&labels.map(|(name, it)| (name, it.into()))).inc_by(count);
    }
}

impl Gauges {
    fn register(&self, page: &mut Registry) {
        page.register("connections", "Open connections", ConstGauge::new(self.connections as i64));
        page.register("ready", "1 if /readyz says so", ConstGauge::new(i64::from(self.ready)));
        if let Some(records) = self.records {
            page.register("journal_records", "Records in the journal", ConstGauge::new(records));
        }
        let policy = Family::<Labels<2>, Gauge>::default();
        if let Some((sha256, has_file)) = self.policy {
            let origin = if has_file { "file" } else { "journal" };
            policy
                .get_or_create(&[("sha256", format!("{sha256:.16}")), ("origin", origin.into())])
                .set(1);
        }
        page.register("policy_info", "The root policy that leases are issued under here", policy);

        let info = Family::<Labels<3>, Gauge>::default();
        let [sources, expired] = [(); 2].map(|()| Family::<Labels<1>, Gauge>::default());
        let next = Family::<Labels<1>, Gauge<f64, AtomicU64>>::default();
        for ReleaseStatus { corpus, release, source_count, expired_count, next_expiry, .. } in
            &self.releases
        {
            let (corpus, id) = (("corpus", corpus.clone()), release.release_id.clone());
            let edition = ("edition", format!("{:.12}", release.manifest_sha256));
            info.get_or_create(&[corpus.clone(), edition, ("release_id", id)]).set(1);
            let corpus = [corpus];
            sources.get_or_create(&corpus).set(*source_count as i64);
            expired.get_or_create(&corpus).set(*expired_count as i64);
            if let Some(at) = next_expiry {
                next.get_or_create(&corpus)
                    .set(at.saturating_since(ambitgate::now()).as_secs_f64());
            }
        }
        page.register("release_info", "The good release of each corpus", info);
        page.register("release_sources", "Sources in the release", sources);
        page.register("release_expired_sources", "Those that are stale", expired);
        page.register("release_next_expiry_seconds", "Time until the next one goes stale", next);
    }
}
