//! `--since` and `--until`.

use ambitgate::evidence::{parse_since, parse_until};
use ambitgate::{Error, Result, Time};
use clap::Args;

#[derive(Args)]
pub(super) struct Window {
    /// A time, a date in UTC, or how long ago
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Time>,
    /// Up to this time, given in the same way. A date includes the whole day
    #[arg(long, value_name = "TIME", value_parser = parse_until)]
    until: Option<Time>,
}

impl Window {
    /// Both ends. The operation refuses them in the wrong order too, but cannot name the flags.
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
