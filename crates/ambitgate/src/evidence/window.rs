//! The two ends of a span of time, as people write them.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize as _, Deserializer, de};

use crate::{Error, Period, Result, Time};

/// A time, how long ago, or the start of a date in UTC.
pub fn parse_since(text: &str) -> Result<Time> {
    moment(text, "00:00:00")
}

/// A time, how long ago, or the end of a date in UTC.
pub fn parse_until(text: &str) -> Result<Time> {
    moment(text, "23:59:59.999999")
}

/// The schema of either end.
pub(super) enum Moment {}

impl JsonSchema for Moment {
    fn schema_name() -> Cow<'static, str> {
        "Moment".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [
            generator.subschema_for::<Time>(),
            {"type": "string", "format": "date"},
            {"type": "string", "pattern": "^[1-9][0-9]{0,2}[hdw]$"},
        ]})
    }
}

pub(super) fn since<'de, D: Deserializer<'de>>(given: D) -> Result<Option<Time>, D::Error> {
    Option::<String>::deserialize(given)?
        .map(|it| parse_since(&it).map_err(de::Error::custom))
        .transpose()
}

pub(super) fn until<'de, D: Deserializer<'de>>(given: D) -> Result<Option<Time>, D::Error> {
    Option::<String>::deserialize(given)?
        .map(|it| parse_until(&it).map_err(de::Error::custom))
        .transpose()
}

/// Ends in the wrong order would select nothing, which reads as a clean audit.
pub(super) fn require_order(since: Option<Time>, until: Option<Time>) -> Result<()> {
    match since.zip(until) {
        Some((since, until)) if since > until => {
            let reason = format!("the start, {since:.0}, is later than the end, {until:.0}");
            Err(Error::invalid("request_invalid", reason).help("swap them"))
        }
        _ => Ok(()),
    }
}

fn moment(text: &str, time_of_day: &str) -> Result<Time> {
    let text = text.trim();
    let ago = |_| text.parse::<Period>().map(|period| period.before(crate::now()));
    let time = text.parse().or_else(|_| format!("{text}T{time_of_day}Z").parse()).or_else(ago);
    time.map_err(|_| {
        let expected = "expected 2027-03-01T09:00:00Z, 2027-03-01, or how long ago, as in 2h";
        Error::invalid("request_invalid", expected)
    })
}
