//! The arguments that a tool's schema marks, to be repeated in HTTP headers.

use std::collections::HashSet;

use reqwest::header::HeaderName;
use serde_json::Value;

const MARK: &str = "x-mcp-header";

pub(super) struct Mirrored {
    pub path: Vec<String>,
    pub header: HeaderName,
}

impl Mirrored {
    /// `None` if a mark is on anything but a plain property of a simple type, or if its name is no
    /// header's or is another mark's.
    pub fn all_in(schema: &Value) -> Option<Vec<Self>> {
        let mut found = Vec::new();
        collect(schema, &mut Vec::new(), &mut found)?;
        let names: HashSet<_> = found.iter().map(|mirrored| &mirrored.header).collect();
        (names.len() == marks(schema)).then_some(found)
    }
}

fn collect<'a>(
    schema: &'a Value,
    path: &mut Vec<&'a str>,
    found: &mut Vec<Mirrored>,
) -> Option<()> {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        path.push(key);
        if let Some(mark) = property.get(MARK) {
            let is_simple = matches!(property["type"].as_str()?, "boolean" | "integer" | "string");
            let name = mark.as_str().filter(|name| is_simple && !name.is_empty())?;
            let header = format!("mcp-param-{name}").parse().ok()?;
            found.push(Mirrored { path: path.iter().map(|&key| key.into()).collect(), header });
        }
        collect(property, path, found)?;
        path.pop();
    }
    Some(())
}

/// How many marks there are anywhere in a schema. Values that it only quotes have none.
fn marks(schema: &Value) -> usize {
    let in_member = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        (MARK, _) => 1,
        ("const" | "default" | "enum" | "examples", _) => 0,
        ("properties", Value::Object(properties)) => properties.values().map(marks).sum(),
        _ => marks(value),
    };
    match schema {
        Value::Object(members) => members.iter().map(in_member).sum(),
        Value::Array(schemas) => schemas.iter().map(marks).sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mark_is_valid_only_on_a_simple_property_and_with_a_name_of_its_own() {
        let marked = |kind: &str, name: &str| json!({"type": kind, MARK: name});
        let found = |properties| Mirrored::all_in(&json!({"properties": properties}));
        let valid = found(json!({
            "default": {"properties": {"b": marked("integer", "Size")}},
            MARK: {"default": {MARK: "quoted"}},
        }));
        let [only] = &valid.unwrap()[..] else { unreachable!() };
        assert_eq!(
            (only.path.join("."), only.header.as_str()),
            ("default.b".into(), "mcp-param-size")
        );
        for properties in [
            json!({"a": marked("number", "A")}),
            json!({"a": marked("string", "")}),
            json!({"a": marked("string", "A\r\nB: c")}),
            json!({"a": marked("string", "A"), "b": marked("string", "a")}),
            json!({"a": {"items": marked("string", "A")}}),
            json!({"a": {"anyOf": [marked("string", "A")]}}),
        ] {
            assert!(found(properties.clone()).is_none(), "{properties}");
        }
    }
}
