//! Metrics, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write as _};
use std::time::Duration;

use ambitgate::Digest;
use ambitgate::api::Operation as _;
use ambitgate::context::Reason;
use ambitgate::gate::{GateRequest, Status};
use ambitgate::release::ReleaseStatus;
use hyper::StatusCode;
use parking_lot::Mutex;

use super::Facts;

/// The upper bounds of the latency buckets, in seconds.
const BOUNDS: [f64; 13] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];

pub(crate) struct Metrics(Mutex<Counts>);

#[derive(Default, Clone)]
struct Counts {
    requests: BTreeMap<(&'static str, u16), u64>,
    /// By operation, status and main reason.
    decisions: BTreeMap<(&'static str, &'static str, String), u64>,
    latency: BTreeMap<&'static str, Histogram>,
    screened_chunks: u64,
    refused_connections: u64,
}

#[derive(Default, Clone)]
struct Histogram {
    /// The last is for what exceeds every bound.
    buckets: [u64; BOUNDS.len() + 1],
    seconds: f64,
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
        let unavailable = StatusCode::SERVICE_UNAVAILABLE.as_u16();
        let failure =
            |reason: Reason| (GateRequest::NAME, Status::Fail.as_str(), reason.to_string());
        Self(Mutex::new(Counts {
            requests: operations.map(|operation| ((operation, unavailable), 0)).collect(),
            decisions: Reason::ALL.map(|reason| (failure(reason), 0)).into(),
            ..Counts::default()
        }))
    }

    pub fn count(
        &self,
        operation: &'static str,
        status: StatusCode,
        time: Duration,
        facts: &Facts,
    ) {
        let (seconds, mut counts) = (time.as_secs_f64(), self.0.lock());
        *counts.requests.entry((operation, status.as_u16())).or_default() += 1;
        let latency = counts.latency.entry(operation).or_default();
        latency.buckets[BOUNDS.partition_point(|bound| *bound < seconds)] += 1;
        latency.seconds += seconds;
        counts.screened_chunks += facts.screened as u64;
        if let Some(decision) = facts.decision {
            let reason = facts.code().unwrap_or_default().into();
            *counts.decisions.entry((operation, decision, reason)).or_default() += 1;
        }
    }

    pub fn refuse_connection(&self) {
        self.0.lock().refused_connections += 1;
    }

    pub fn render(&self, gauges: &Gauges) -> String {
        let (counts, mut page) = (self.0.lock().clone(), Page::default());
        page.family("decisions_total", "counter", "Decisions, by status and main reason.");
        for ((operation, status, reason), count) in &counts.decisions {
            let labels = [("operation", *operation), ("status", status), ("reason", reason)];
            page.sample("", &labels, count);
        }
        page.family("screened_chunks_total", "counter", "Stale chunks left out before a decision.");
        page.sample("", &[], counts.screened_chunks);
        page.family("requests_total", "counter", "Calls, by HTTP status.");
        for ((operation, status), count) in &counts.requests {
            page.sample("", &[("operation", operation), ("code", &status.to_string())], count);
        }
        page.family("request_duration_seconds", "histogram", "From a call's head to its answer.");
        for (operation, histogram) in &counts.latency {
            let (label, mut count) = (("operation", *operation), 0);
            let bounds = BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]);
            for (bound, more) in bounds.zip(histogram.buckets) {
                count += more;
                page.sample("_bucket", &[label, ("le", &bound)], count);
            }
            page.sample("_sum", &[label], histogram.seconds);
            page.sample("_count", &[label], count);
        }
        page.family("connections_refused_total", "counter", "Connections over the limit.");
        page.sample("", &[], counts.refused_connections);
        gauges.render(&mut page);
        page.text
    }
}

impl Gauges {
    fn render(&self, page: &mut Page) {
        page.family("connections", "gauge", "Open connections.");
        page.sample("", &[], self.connections);
        page.family("ready", "gauge", "1 if /readyz says so.");
        page.sample("", &[], u8::from(self.ready));
        page.family("journal_records", "gauge", "Records in the journal.");
        self.records.iter().for_each(|records| page.sample("", &[], records));
        page.family("policy_info", "gauge", "The root policy that leases are issued under here.");
        if let Some((sha256, has_file)) = self.policy {
            let origin = if has_file { "file" } else { "journal" };
            page.sample("", &[("sha256", &format!("{sha256:.16}")), ("origin", origin)], 1);
        }

        page.family("release_info", "gauge", "The good release of each corpus.");
        for status in &self.releases {
            let edition = format!("{:.12}", status.release.manifest_sha256);
            let labels = [
                ("corpus", &*status.corpus),
                ("edition", &edition),
                ("release_id", &status.release.release_id),
            ];
            page.sample("", &labels, 1);
        }
        let mut each = |name, help, value: fn(&ReleaseStatus) -> Option<f64>| {
            page.family(name, "gauge", help);
            for status in &self.releases {
                value(status)
                    .iter()
                    .for_each(|it| page.sample("", &[("corpus", &status.corpus)], it));
            }
        };
        each("release_sources", "Sources in the release.", |it| Some(it.source_count as f64));
        each("release_expired_sources", "Those that are stale.", |it| {
            Some(it.expired_count as f64)
        });
        each("release_next_expiry_seconds", "Time until the next one goes stale.", |it| {
            Some(it.next_expiry?.saturating_since(ambitgate::now()).as_secs_f64())
        });
    }
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        let _ =
            writeln!(self.text, "# HELP ambitgate_{name} {help}\n# TYPE ambitgate_{name} {kind}");
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escaped =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> =
            labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.text, "ambitgate_{}{suffix}{labels} {value}", self.family);
    }
}
