//! Instants and lengths of time. Nothing here reads a clock.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use derive_more::Display;
use jiff::civil::{Date, DateTime};
use jiff::{SignedDuration, Span};
use schemars::json_schema;

use crate::text::quote;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const SECOND: i64 = 1_000_000;

/// An instant in the years 1 to 9999, to the microsecond.
///
/// `jiff::Timestamp` ends a day before `9999-12-31T23:59:59Z`, the usual spelling of "never".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Debug)]
#[debug("{}", self)]
pub struct Time(i64);

impl Time {
    pub const MIN: Self = Self(-62_135_596_800 * SECOND);
    pub const MAX: Self = Self(253_402_300_800 * SECOND - 1);

    /// Microseconds since 1970, clamped to the range.
    pub fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(Self::MIN.0, Self::MAX.0))
    }

    pub fn micros(self) -> i64 {
        self.0
    }

    /// Reads a date and time of day as UTC.
    pub fn from_utc(civil: DateTime) -> Self {
        Self::from_micros(civil.duration_since(EPOCH).as_micros() as i64)
    }

    pub fn to_utc(self) -> DateTime {
        EPOCH.saturating_add(SignedDuration::from_micros(self.0))
    }

    pub fn saturating_add(self, duration: Duration) -> Self {
        let micros = i64::try_from(duration.as_micros()).unwrap_or(i64::MAX);
        Self::from_micros(self.0.saturating_add(micros))
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn saturating_since(self, earlier: Self) -> Duration {
        Duration::from_micros(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    /// `YYYY-MM-DD`, `T` or a space, `hh:mm:ss`, an optional fraction, then `Z` or an offset.
    fn parse(text: &[u8]) -> Option<Self> {
        let (head, rest) = text.split_first_chunk::<19>()?;
        if !matches!([4, 7, 10, 13, 16].map(|i| head[i]), [b'-', b'-', b'T' | b' ', b':', b':']) {
            return None;
        }
        let field = |at: usize| number(&head[at..at + 2]).map(|n| n as i8);
        let year = number(&head[..4]).filter(|&year| year > 0)? as i16;
        let date = Date::new(year, field(5)?, field(8)?).ok()?;
        let clock = jiff::civil::Time::new(field(11)?, field(14)?, field(17)?, 0).ok()?;

        let (fraction, zone) = match rest {
            [b'.', rest @ ..] => {
                let (digits, zone) = rest.split_at(rest.iter().position(|b| !b.is_ascii_digit())?);
                let kept = &digits[..digits.len().min(6)];
                (number(kept)? * 10_i64.pow(6 - kept.len() as u32), zone)
            }
            _ => (0, rest),
        };
        let offset_minutes = match *zone {
            [b'Z'] => 0,
            [sign @ (b'+' | b'-'), h, hh, b':', m, mm] | [sign @ (b'+' | b'-'), h, hh, m, mm] => {
                let hours = number(&[h, hh]).filter(|&hours| hours < 24)?;
                let minutes = hours * 60 + number(&[m, mm]).filter(|&minutes| minutes < 60)?;
                if sign == b'-' { -minutes } else { minutes }
            }
            _ => return None,
        };
        let local = Self::from_utc(date.to_datetime(clock));
        let time = Self(local.0 + fraction - offset_minutes * 60 * SECOND);
        (Self::MIN..=Self::MAX).contains(&time).then_some(time)
    }
}

fn number(digits: &[u8]) -> Option<i64> {
    let valid = !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    valid.then(|| digits.iter().fold(0, |n, digit| n * 10 + i64::from(digit - b'0')))
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(0).saturating_add(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }
}

/// The text was not an instant, or not a length of time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTime {
    #[error("{} is not a time with a zone, such as 2027-03-01T00:00:00Z", quote(.0))]
    Instant(String),
    #[error("{} is not a length of time, such as 90s, 8h, 180d or 6 months", quote(.0))]
    Period(String),
}

impl FromStr for Time {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        Self::parse(text.as_bytes()).ok_or_else(|| InvalidTime::Instant(text.into()))
    }
}

/// RFC 3339 in UTC. A precision, as in `{:.3}`, fixes the digits of the fraction.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(if self.0 % SECOND == 0 { 0 } else { 6 });
        write!(f, "{:.digits$}Z", self.to_utc())
    }
}

crate::serde_as_text!(Time);
crate::json_schema_by!(Time, |_| json_schema!({"type": "string", "format": "date-time"}));

/// A positive length of time as people write it: `8h`, `180d`, `6 months`.
#[derive(Debug, Clone, Copy, Display)]
#[display("{_0:#}")]
pub struct Period(Span);

impl Period {
    /// This long after `start`, by the UTC calendar.
    pub fn after(self, start: Time) -> Time {
        Time::from_utc(start.to_utc().saturating_add(self.0))
    }

    /// This long before `end`, by the UTC calendar.
    pub fn before(self, end: Time) -> Time {
        Time::from_utc(end.to_utc().saturating_sub(self.0))
    }
}

impl PartialEq for Period {
    fn eq(&self, other: &Self) -> bool {
        self.0.fieldwise() == other.0.fieldwise()
    }
}

impl Eq for Period {}

impl FromStr for Period {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        let span = text.trim().parse::<Span>().ok().filter(|span| span.is_positive());
        span.map(Self).ok_or_else(|| InvalidTime::Period(text.into()))
    }
}

crate::serde_as_text!(Period);

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Time {
        text.parse().unwrap()
    }

    #[test]
    fn accepted_spellings_name_the_same_instant() {
        for text in [
            "2027-03-01 12:00:00Z",
            "2027-03-01T12:00:00.0000009Z",
            "2027-03-01T17:30:00+05:30",
            "2027-02-28T12:01:00-2359",
        ] {
            assert_eq!(time(text).to_string(), "2027-03-01T12:00:00Z", "{text}");
        }
    }

    #[test]
    fn the_whole_range_round_trips() {
        for text in ["0001-01-01T00:00:00Z", "1969-12-31T23:59:59.500000Z", "9999-12-31T23:59:59Z"]
        {
            assert_eq!(time(text).to_string(), text);
        }
        assert_eq!(format!("{:.3}", Time::MAX), "9999-12-31T23:59:59.999Z");
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "2027-03-01",
            "2027-03-01T12:00:00",
            "2027-03-01T12:00:00z",
            "2027-03-01T12:00:60Z",
            "2027-02-29T12:00:00Z",
            "2027-03-01T12:00:00.Z",
            "2027-03-01T12:00:00+24:00",
            "2027-03-01T12:00:00Z\n",
            "0000-12-31T23:59:59-01:00",
            "9999-12-31T23:59:59-00:01",
        ] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }

    #[test]
    fn periods_follow_the_calendar() {
        let after =
            |text: &str| text.parse::<Period>().unwrap().after(time("2027-08-31T00:00:00Z"));
        assert_eq!(after("6 months"), time("2028-02-29T00:00:00Z"));
        assert_eq!(after("36h"), time("2027-09-01T12:00:00Z"));
        assert!("0d".parse::<Period>().is_err() && "-1d".parse::<Period>().is_err());
    }
}
