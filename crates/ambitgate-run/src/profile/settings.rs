//! Reads the user's own settings, and lays a profile's over them.

use std::path::Path;

use ambitgate::{Error, Result, files};
use serde_json::Value;

use super::service::is_in;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The text of a file in the user's home, if it is there.
pub fn read(path: &str, workspace: &Path) -> Result<Option<String>> {
    let Some(own) = std::env::home_dir().map(|home| home.join(path)) else { return Ok(None) };
    let Ok(real) = own.canonicalize() else { return Ok(None) };
    // A link in the workspace is the agent's, and could name any file of the user's.
    match own != real && passes_through(&own, workspace) {
        false => files::read_text(&real, MAX_FILE_BYTES).map(Some),
        true if real.starts_with(workspace) => Ok(None),
        true => Err(invalid(path, "it leads through a link in the workspace")),
    }
}

/// `path` must resolve, so that its links have no loop.
fn passes_through(path: &Path, workspace: &Path) -> bool {
    let by_link = |step: &Path| {
        step.read_link().is_ok_and(|to| passes_through(&step.with_file_name(to), workspace))
    };
    is_in(path, workspace) || path.ancestors().any(by_link)
}

/// The JSON in a file in the user's home, with the members of `added`. Lists are joined.
pub fn merged(path: &str, added: &str, workspace: &Path) -> Result<String> {
    let text = without_comments(&read(path, workspace)?.unwrap_or_default());
    let mut settings = match text.trim() {
        "" => Value::Null,
        _ => serde_json::from_str(&text).map_err(|error| invalid(path, error))?,
    };
    let added = serde_json::from_str(added);
    merge(&mut settings, added.map_err(|_| invalid(path, "a profile can add to it only in JSON"))?);
    Ok(format!("{settings:#}\n"))
}

/// The same for TOML, where `own` is the text of the user's file.
pub fn merged_toml(path: &str, own: &str, added: &str) -> Result<String> {
    let parse =
        |text| toml::from_str::<Value>(text).map_err(|error| invalid(path, error.message()));
    let mut settings = parse(own)?;
    merge(&mut settings, parse(added)?);
    toml::to_string(&settings).map_err(|error| invalid(path, error))
}

fn invalid(path: &str, reason: impl std::fmt::Display) -> Error {
    Error::invalid("settings_invalid", reason).about(files::shown(&Path::new("~").join(path)))
}

pub fn merge(own: &mut Value, added: Value) {
    match (own, added) {
        (Value::Object(own), Value::Object(added)) => {
            for (name, value) in added {
                merge(own.entry(name).or_insert(Value::Null), value);
            }
        }
        (Value::Array(own), Value::Array(added)) => own.extend(added),
        (own, added) => *own = added,
    }
}

/// Line breaks stay, so that an error names the right line.
fn without_comments(mut rest: &str) -> String {
    let mut text = String::new();
    let (mut in_string, mut is_escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        let end = match rest.get(..2).filter(|_| !in_string) {
            Some("//") => rest.find('\n').unwrap_or(rest.len()),
            Some("/*") => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
            _ => {
                in_string ^= next == '"' && !is_escaped;
                is_escaped = next == '\\' && !is_escaped;
                text.push(next);
                rest = &rest[next.len_utf8()..];
                continue;
            }
        };
        text.extend(rest[..end].matches('\n'));
        rest = &rest[end..];
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_strings_stay() {
        let text = "{ // one\n\"a\": \"//\\\"/*é\\\\\", /* two\n*/ \"b\": 1 } // three";
        assert_eq!(without_comments(text), "{ \n\"a\": \"//\\\"/*é\\\\\", \n \"b\": 1 } ");
    }
}
