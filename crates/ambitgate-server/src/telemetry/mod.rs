//! Metrics, traces and logs.
//!
//! They are built from [`Facts`], which hold codes and ids and none of a request's text. So no
//! token, prompt or argument reaches them, wherever in a request it was put.

mod facts;
mod logs;
mod metrics;
mod traces;

use std::time::Instant;

use ambitgate::api::Caller;
use hyper::{HeaderMap, StatusCode};
use opentelemetry::trace::SpanContext;

pub(crate) use self::facts::Facts;
pub use self::logs::{LogLevel, Logs};
pub(crate) use self::metrics::{Gauges, Metrics};
pub use self::traces::Traces;

/// A call under way.
pub(crate) struct Observation {
    operation: &'static str,
    scheme: &'static str,
    started: Instant,
    parent: Option<SpanContext>,
    traces: Option<Traces>,
}

impl Observation {
    pub fn start(
        operation: &'static str,
        headers: &HeaderMap,
        scheme: &'static str,
        traces: Option<Traces>,
    ) -> Self {
        Self { operation, scheme, started: Instant::now(), parent: traces::parent(headers), traces }
    }

    pub fn end(
        &self,
        metrics: &Metrics,
        caller: Option<&Caller>,
        status: StatusCode,
        facts: &Facts,
    ) {
        let (operation, elapsed) = (self.operation, self.started.elapsed());
        metrics.count(operation, status, elapsed, facts);
        let traced = self.traces.as_ref().map(|traces| traces.record(self, caller, status, facts));
        let trace_id = traced.or_else(|| self.parent.as_ref().map(SpanContext::trace_id));
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    operation,
                    status = status.as_u16(),
                    seconds = elapsed.as_secs_f64(),
                    caller = caller.map(tracing::field::display),
                    decision = facts.decision,
                    code = facts.code(),
                    reason = facts.outage,
                    evidence_id = facts.evidence.map(tracing::field::display),
                    trace_id = trace_id.map(tracing::field::display),
                    "call"
                )
            };
        }
        match status {
            _ if status.is_success() => log!(debug),
            _ if status.is_server_error() => log!(warn),
            _ => log!(info),
        }
    }
}
