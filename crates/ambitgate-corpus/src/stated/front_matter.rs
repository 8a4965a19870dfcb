//! Front matter, in each form that site generators take.

use std::borrow::Cow;

use super::{Key, Value, fold};
use crate::stated::settings::line_of;

const MAX_BYTES: usize = 1 << 20;
/// In other files, an opening `{` is the start of data.
const PAGES: [&str; 15] = [
    "md", "markdown", "mdown", "mdx", "qmd", "rmd", "html", "htm", "adoc", "asciidoc", "ad", "rst",
    "org", "pandoc", "pdc",
];

pub(super) type Pairs<'a> = Vec<(Cow<'a, str>, Value<'a>)>;
/// On failure, the line in the block and the problem.
type Parsed<'a> = Result<Value<'a>, (usize, String)>;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Yaml,
    Toml,
    Json,
}

/// The keys and values at the top of the page `name`, if it has any.
pub(super) fn read<'a>(name: &str, text: &'a str) -> Result<Option<Pairs<'a>>, String> {
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending).to_ascii_lowercase();
    let start = text.trim_start();
    let (block, format, parsed) = match (&*ending, fenced(start)) {
        // In these files `---` separates documents, and `status` is data.
        ("yaml" | "yml", _) => return Ok(None),
        (_, Some(found)) => found,
        ("org", None) if start.starts_with("#+") => return Ok(Some(org_keywords(start))),
        (ending, None) if PAGES.contains(&ending) => match unfenced_json(start) {
            Some(block) => (block, Format::Json, Value::from_json(block)),
            None => return Ok(None),
        },
        _ => return Ok(None),
    };
    let separator = if format == Format::Toml { '=' } else { ':' };
    let (line, problem) = match parsed {
        Ok(Value::Map(pairs)) => return Ok(Some(pairs)),
        Ok(_) => (2, format!("expected lines of `key{separator} value`")),
        Err(error) => error,
    };
    // A page may also open with a horizontal rule and prose.
    let entries = block.split(|c| matches!(c, '\r' | '\n') || c == ',' && format == Format::Json);
    let mut keys = entries.filter_map(|entry| Some(entry.split_once(separator)?.0));
    if !keys.any(|key| Key::of(key).is_some() || fold(key) == "title") {
        return Ok(None);
    }
    let failed = block.lines().nth(line.saturating_sub(1)).filter(|_| format == Format::Yaml);
    let is_bare = failed.is_some_and(|it| it.contains('@') || it.matches(": ").count() > 1);
    let hint = if is_bare { "; put the value in quotes" } else { "" };
    Err(format!("line {}: {problem}{hint}", line_of(text, text.len() - start.len()) + line - 1))
}

/// The block between two fences, the first of which may name its format, as `---json` does.
fn fenced(start: &str) -> Option<(&str, Format, Parsed<'_>)> {
    let (fence, after) =
        start.split_at_checked(3).filter(|(it, _)| ["---", "+++", ";;;"].contains(it))?;
    let (tag, rest) = after.split_at(after.find(['\r', '\n'])?);
    let format = match (fence, &*tag.trim().to_ascii_lowercase()) {
        // An object in JavaScript is nearly always YAML too.
        ("---", "" | "yaml" | "yml" | "js" | "javascript") => Format::Yaml,
        ("+++", "") | ("---", "toml") => Format::Toml,
        (";;;", "") | ("---", "json") => Format::Json,
        _ => return None,
    };
    let mut length = 0;
    for line in rest.split_inclusive(['\r', '\n']) {
        if line.trim_end() == fence || line.trim_end() == "..." && format == Format::Yaml {
            let block = &rest[..length];
            return Some((block, format, parse(block, format)));
        }
        length += line.len();
        if length > MAX_BYTES {
            break;
        }
    }
    Some((&rest[..length], format, Err((1, format!("no closing `{fence}` within 1 MiB")))))
}

fn parse(block: &str, format: Format) -> Parsed<'_> {
    match format {
        Format::Yaml => Value::from_yaml(block),
        Format::Json => Value::from_json(block),
        Format::Toml => block.parse().map(|table| toml::Value::Table(table).into()).map_err(
            |error: toml::de::Error| {
                (line_of(block, error.span().map_or(0, |s| s.start)), error.message().into())
            },
        ),
    }
}

/// The text that starts with Hugo's bare object, or Hexo's members before a closing `;;;`.
fn unfenced_json(start: &str) -> Option<&str> {
    let head = &start[..start.floor_char_boundary(MAX_BYTES)];
    match head.as_bytes() {
        // A shortcode, a template tag or a comment, as in `{{< note >}}` or `{/* … */}`.
        [b'{', b'{' | b'%' | b'#' | b'/' | b':', ..] => None,
        [b'{', ..] => Some(head),
        [b'"', ..] => head.split_once("\n;;;").map(|(block, _)| block),
        _ => None,
    }
}

/// The `#+draft: true` lines that open an Org page.
fn org_keywords(start: &str) -> Pairs<'_> {
    let lines = start.lines().map_while(|line| line.strip_prefix("#+")?.split_once(':'));
    lines.map(|(key, value)| (key.into(), Value::Text(value.into()))).collect()
}
