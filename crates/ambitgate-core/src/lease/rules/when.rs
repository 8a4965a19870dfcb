//! Conditions on a tool's arguments. The keywords are JSON Schema's, but a value that is absent or
//! of another type does not match.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::compiled::Compiled;
use super::{Fit, fold};
use crate::text::quote;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { maximum = 100 }")]
pub(super) struct Constraint {
    minimum: Option<Number>,
    maximum: Option<Number>,
    #[serde(rename = "const")]
    constant: Option<Value>,
    #[serde(rename = "enum")]
    choices: Option<Vec<Value>>,
    pattern: Option<Compiled<Result<Regex, regex::Error>>>,
}

pub(super) fn fit(when: &BTreeMap<String, Constraint>, arguments: Option<&Value>) -> Fit {
    Fit::all(when.iter().map(|(pointer, constraint)| {
        let Some(arguments) = arguments else { return Fit::Maybe };
        let found = candidates(arguments, pointer);
        let admitted = found.iter().filter(|value| constraint.admits(value)).count();
        let is_sure = admitted == found.len() && arguments.pointer(pointer).is_some();
        Fit::of(is_sure, || admitted > 0)
    }))
}

/// What a server may find at `pointer`. Go's decoder, for one, takes `Amount` for `amount`.
fn candidates<'v>(arguments: &'v Value, pointer: &str) -> Vec<&'v Value> {
    pointer.split('/').skip(1).fold(vec![arguments], |parents, step| {
        let key = fold(&step.replace("~1", "/").replace("~0", "~"));
        let children = |parent: &'v Value| -> Vec<_> {
            match parent.as_object() {
                Some(all) => all.iter().filter(|it| fold(it.0) == key).map(|it| it.1).collect(),
                None => parent.pointer(&format!("/{step}")).into_iter().collect(),
            }
        };
        parents.into_iter().flat_map(children).collect()
    })
}

impl Constraint {
    fn admits(&self, value: &Value) -> bool {
        let order = |bound| value.as_number().and_then(|number| compare(number, bound));
        self.minimum.as_ref().is_none_or(|bound| order(bound).is_some_and(Ordering::is_ge))
            && self.maximum.as_ref().is_none_or(|bound| order(bound).is_some_and(Ordering::is_le))
            && self.constant.as_ref().is_none_or(|constant| equal(constant, value))
            && self.choices.as_ref().is_none_or(|all| all.iter().any(|one| equal(one, value)))
            && self.pattern.as_ref().is_none_or(|pattern| {
                let regex = pattern.get(Regex::new).as_ref().ok();
                regex.zip(value.as_str()).is_some_and(|(regex, text)| regex.is_match(text))
            })
    }

    pub(super) fn check(&self, pointer: &str) -> Result<(), String> {
        let is_inverted = self.minimum.as_ref().zip(self.maximum.as_ref());
        let is_inverted = is_inverted.and_then(|(low, high)| compare(low, high));
        let mut constants = self.constant.iter().chain(self.choices.iter().flatten());
        let fault = if !pointer.starts_with('/') {
            "is not a JSON Pointer, such as \"/amount\"".into()
        } else if *self == Self::default() {
            "needs one of minimum, maximum, const, enum and pattern".into()
        } else if is_inverted.is_some_and(Ordering::is_gt) {
            "has a minimum above its maximum".into()
        } else if self.choices.as_ref().is_some_and(Vec::is_empty) {
            "has an empty enum".into()
        } else if !constants.all(is_constant) {
            "can be compared with text, finite numbers, booleans, and lists of those".into()
        } else if let Some(Err(error)) = self.pattern.as_ref().map(|it| it.get(Regex::new)) {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("has a pattern that is no regular expression: {cause}")
        } else {
            return Ok(());
        };
        Err(format!("{} in `when` {fault}", quote(pointer)))
    }
}

/// TOML's `nan` is read as null, and its dates as objects.
fn is_constant(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(is_constant),
        _ => !value.is_null() && !value.is_object(),
    }
}

/// Integers are compared exactly, since a double cannot tell two long account numbers apart.
fn compare(one: &Number, other: &Number) -> Option<Ordering> {
    let integer = |number: &Number| {
        let whole = || number.as_f64().filter(|it| it.fract() == 0.0).map(|it| it as i128);
        number.as_i128().or_else(whole)
    };
    match (integer(one), integer(other)) {
        (Some(one), Some(other)) => Some(one.cmp(&other)),
        _ => one.as_f64()?.partial_cmp(&other.as_f64()?),
    }
}

fn equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => compare(one, other) == Some(Ordering::Equal),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| equal(a, b))
        }
        _ => one == other,
    }
}
