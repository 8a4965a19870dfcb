//! A call's arguments, in the one spelling that is shown to a person and digested.

use std::collections::BTreeMap;
use std::str::FromStr;

use ambitgate_core::json::{self, JsonError};
use schemars::json_schema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Digest;

/// Any JSON value, with its keys sorted, no spacing and no needless escapes.
///
/// Numbers keep their digits. RFC 8785 would round them, and give two account numbers of twenty
/// digits the same digest.
#[derive(Clone, Serialize, derive_more::Debug)]
#[serde(transparent)]
// Only the digest, so that a log of a request cannot leak them.
#[debug("Arguments({})", self.sha256())]
pub struct Arguments(Box<RawValue>);

impl Arguments {
    /// The most bytes that a person is asked to look at.
    pub const MAX_BYTES: usize = 1 << 20;

    /// The SHA-256 of [`Self::as_str`], which is all that the journal learns.
    pub fn sha256(&self) -> Digest {
        Digest::of(self.as_str())
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// As a value, in which a very long number is rounded.
    pub fn to_value(&self) -> Value {
        self.as_str().parse().expect("arguments were read as JSON")
    }
}

/// `{}`: what a call that states no arguments has.
impl Default for Arguments {
    fn default() -> Self {
        Self(RawValue::from_string("{}".into()).expect("`{}` is JSON"))
    }
}

impl FromStr for Arguments {
    type Err = JsonError;

    fn from_str(text: &str) -> Result<Self, JsonError> {
        // This refuses duplicate keys, and bounds the depth to which `respell` recurses.
        json::parse(text.as_bytes())?;
        let mut spelled = String::with_capacity(text.len());
        respell(text.trim(), &mut spelled)?;
        Ok(Self(RawValue::from_string(spelled)?))
    }
}

impl TryFrom<&Value> for Arguments {
    type Error = JsonError;

    fn try_from(value: &Value) -> Result<Self, JsonError> {
        value.to_string().parse()
    }
}

fn respell(json: &str, out: &mut String) -> serde_json::Result<()> {
    match json.as_bytes().first() {
        Some(b'{') => {
            out.push('{');
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
            for (place, (key, value)) in members.into_iter().enumerate() {
                out.extend([if place > 0 { "," } else { "" }, &serde_json::to_string(&key)?, ":"]);
                respell(value.get(), out)?;
            }
            out.push('}');
        }
        Some(b'[') => {
            out.push('[');
            for (place, item) in serde_json::from_str::<Vec<&RawValue>>(json)?.iter().enumerate() {
                out.push_str(if place > 0 { "," } else { "" });
                respell(item.get(), out)?;
            }
            out.push(']');
        }
        Some(b'"') if json.contains('\\') => {
            out.push_str(&serde_json::to_string(&serde_json::from_str::<String>(json)?)?);
        }
        _ => out.push_str(json),
    }
    Ok(())
}

impl PartialEq for Arguments {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer)?.get().parse().map_err(serde::de::Error::custom)
    }
}

ambitgate_core::json_schema_by!(
    Arguments,
    |_| json_schema!({"description": "A call's arguments, as any JSON value."})
);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn arguments(text: &str) -> Arguments {
        text.parse().unwrap()
    }

    #[test]
    fn order_spacing_and_escapes_do_not_count() {
        let spelled = arguments(
            " {\"z\": [1, {\"b\": null, \"a\": true}],\r\n\"\\u0061\": \"\\u0072m \\/\\n\"} ",
        );
        assert_eq!(spelled.as_str(), r#"{"a":"rm /\n","z":[1,{"a":true,"b":null}]}"#);
    }

    #[test]
    fn every_digit_counts() {
        let (one, other) = ("[100000000000000000000001]", "[100000000000000000000002]");
        assert_eq!(arguments(one).as_str(), one);
        assert_ne!(arguments(one).sha256(), arguments(other).sha256());
    }

    #[test]
    fn what_has_two_meanings_or_no_end_is_refused() {
        let deep = "[".repeat(50_000) + &"]".repeat(50_000);
        for text in [r#"{"a": {"b": 1, "b": 2}}"#, r#""\ud800""#, "", &deep] {
            assert!(text.parse::<Arguments>().is_err());
        }
    }

    fn value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            "(?s).{0,6}".prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 24, 4, |inner| {
            let members = prop::collection::vec(("(?s).{0,3}", inner.clone()), 0..4);
            prop_oneof![
                prop::collection::vec(inner, 0..4).prop_map(Value::from),
                members.prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

        #[test]
        fn the_spelling_keeps_the_meaning_and_is_the_only_one(mut value in value()) {
            let spelled = arguments(&format!("{value:#}"));
            prop_assert_eq!(&json::parse(spelled.as_str().as_bytes()).unwrap(), &value);
            value.sort_all_objects();
            prop_assert_eq!(spelled.as_str(), value.to_string());
        }
    }
}
