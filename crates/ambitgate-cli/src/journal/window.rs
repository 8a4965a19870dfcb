//! `--since` and `--until`.

use ambitgate::{Error, Period, Result, Time};
use clap::Args;

#[derive(Args)]
pub(super) struct Window {
    /// A time, a date in UTC, or how long ago
    #[arg(long, value_name = "TIME", value_parser = |text: &str| moment(text, "00:00:00"))]
    since: Option<Time>,
    /// Up to this time, given in the same way. A date includes the whole day
    #[arg(long, value_name = "TIME", value_parser = |text: &str| moment(text, "23:59:59.999999"))]
    until: Option<Time>,
}

impl Window {
    /// Both ends. In the wrong order they would select nothing, which reads as a clean audit.
    pub fn ends(&self) -> Result<(Option<Time>, Option<Time>)> {
        match (self.since, self.until) {
            (Some(since), Some(until)) if since > until => {
                let reason = format!("--since, {since:.0}, is later than --until, {until:.0}");
                Err(Error::invalid("usage", reason).help("swap them"))
            }
            ends => Ok(ends),
        }
    }
}

/// RFC 3339, a date at `time_of_day`, or a length of time before now.
fn moment(text: &str, time_of_day: &str) -> Result<Time, String> {
    let ago = |_| text.parse::<Period>().map(|period| period.before(ambitgate::now()));
    let time = text.parse().or_else(|_| format!("{text}T{time_of_day}Z").parse()).or_else(ago);
    time.map_err(|_| "expected 2027-03-01T09:00:00Z, 2027-03-01, or how long ago, as in 2h".into())
}
