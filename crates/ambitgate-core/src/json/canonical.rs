//! The one spelling of a value: RFC 8785.

use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// The bytes of `value` that hashes and signatures cover.
pub fn canonical(value: &Value) -> Vec<u8> {
    serde_json::to_vec(&Canonical(value)).expect("a Value has only string keys and finite numbers")
}

/// Only numbers go through the canonicalizer, which would copy every member of every object.
struct Canonical<'a>(&'a Value);

impl Serialize for Canonical<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(members) => {
                let mut members = Vec::from_iter(members.iter().map(|(key, it)| (key, Self(it))));
                members.sort_unstable_by(|a, b| a.0.encode_utf16().cmp(b.0.encode_utf16()));
                serializer.collect_map(members)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            Value::Number(number) => serde_json_canonicalizer::to_string(number)
                .and_then(RawValue::from_string)
                .map_err(S::Error::custom)?
                .serialize(serializer),
            other => other.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// The last two are in another order in UTF-16 than in UTF-8.
    const LETTERS: &str = "aB1 \"\\/\0\u{8}\n\u{1f}\u{7f}\u{e9}\u{2028}\u{fb33}\u{1f600}";

    fn any(random: &mut Rng, depth: u8) -> Value {
        let letters = Vec::from_iter(LETTERS.chars());
        let text = |random: &mut Rng| {
            String::from_iter((0..random.u8(..4)).map(|_| *random.choice(&letters).unwrap()))
        };
        match random.u8(..if depth == 0 { 7 } else { 12 }) {
            0 => Value::Null,
            1 => random.bool().into(),
            2 => (random.u64(..) >> random.u8(..64)).into(),
            3 => (random.i64(..) >> random.u8(..64)).into(),
            4 => f64::from_bits(random.u64(..)).into(),
            5 => (-f64::from(random.i8(..)) / 4.0).into(),
            6 => text(random).into(),
            7 => (0..random.u8(..4)).map(|_| any(random, depth - 1)).collect(),
            _ => (0..random.u8(..8)).map(|_| (text(random), any(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn every_value_is_spelled_as_the_canonicalizer_spells_it() {
        let mut random = Rng::with_seed(8785);
        for _ in 0..5000 {
            let value = any(&mut random, 3);
            let expected = serde_json_canonicalizer::to_string(&value).unwrap();
            assert_eq!(String::from_utf8(canonical(&value)).unwrap(), expected);
        }
    }
}
