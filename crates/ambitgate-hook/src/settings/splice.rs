//! Adds to and takes from a JSON text in place, so that every other byte stays as it was.

use std::collections::HashMap;
use std::ops::Range;

use serde::Serialize as _;
use serde_json::Value;
use serde_json::ser::PrettyFormatter;
use serde_json::value::RawValue;

/// `text` with `value` added at the end of the object or array at `path`. An object needs `key`.
pub(super) fn append(
    text: &str,
    path: &[&str],
    key: Option<&str>,
    value: &Value,
) -> Option<String> {
    let container = locate(text, path)?;
    let end = text[..container.end - 1].trim_end().len();
    let is_empty = end == container.start + 1;
    let key = key.map(|key| format!("{}: ", Value::from(key))).unwrap_or_default();
    let added = match Layout::of(text) {
        Some(Layout { newline, unit }) => {
            let mut pretty = Vec::new();
            let formatter = PrettyFormatter::with_indent(unit.as_bytes());
            value
                .serialize(&mut serde_json::Serializer::with_formatter(&mut pretty, formatter))
                .ok()?;
            let outer = format!("{newline}{}", unit.repeat(path.len()));
            let lines = format!("\n{key}{}", String::from_utf8(pretty).ok()?);
            let closes_here = end == container.end - 1 && is_empty;
            lines.replace('\n', &format!("{outer}{unit}")) + if closes_here { &outer } else { "" }
        }
        None => format!("{key}{value}"),
    };
    Some([&text[..end], if is_empty { "" } else { "," }, &added, &text[end..]].concat())
}

/// `text` without the members and elements at `paths`, in one pass.
pub(super) fn remove(text: &str, paths: &[Vec<String>]) -> Option<String> {
    let mut gaps = Vec::new();
    find_gaps(text, locate(text, &[])?, paths.iter().map(Vec::as_slice).collect(), &mut gaps)?;
    let (mut kept, mut from) = (String::new(), 0);
    for gap in gaps {
        kept.push_str(&text[from..gap.start]);
        from = gap.end;
    }
    Some(kept + &text[from..])
}

/// Adds, in order, the ranges that go from `container`. Each child takes the comma before it along.
fn find_gaps(
    text: &str,
    container: Range<usize>,
    paths: Vec<&[String]>,
    gaps: &mut Vec<Range<usize>>,
) -> Option<()> {
    let mut below: HashMap<&String, Vec<&[String]>> = HashMap::new();
    for (name, rest) in paths.into_iter().filter_map(<[_]>::split_first) {
        below.entry(name).or_default().push(rest);
    }
    let mut children = Vec::from_iter(children(text, container.clone())?);
    children.sort_by_key(|(_, child)| child.start);
    let (start, mut any_stays) = (container.start + 1, false);
    let mut end = start;
    for (name, child) in children {
        let (before, paths) = (std::mem::replace(&mut end, child.end), below.remove(&name));
        if paths.iter().flatten().any(|path| path.is_empty()) {
            gaps.push(before..end);
            continue;
        }
        if !std::mem::replace(&mut any_stays, true) && before > start {
            gaps.push(before..before + text[before..].find(',')? + 1);
        }
        if let Some(paths) = paths {
            find_gaps(text, child, paths, gaps)?;
        }
    }
    gaps.extend((!any_stays).then_some(end..container.end - 1));
    Some(())
}

/// Where the value at `path` is. An element's name is its index.
fn locate(text: &str, path: &[&str]) -> Option<Range<usize>> {
    let whole = text.len() - text.trim_start().len()..text.trim_end().len();
    path.iter().try_fold(whole, |place, name| children(text, place)?.remove(*name))
}

fn children(text: &str, place: Range<usize>) -> Option<HashMap<String, Range<usize>>> {
    let inner = &text[place];
    let values: HashMap<String, &RawValue> = serde_json::from_str(inner).ok().or_else(|| {
        let elements: Vec<&RawValue> = serde_json::from_str(inner).ok()?;
        Some(elements.into_iter().enumerate().map(|(index, it)| (index.to_string(), it)).collect())
    })?;
    let place = |value: &RawValue| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + value.get().len()
    };
    Some(values.into_iter().map(|(name, value)| (name, place(value))).collect())
}

struct Layout<'a> {
    newline: &'a str,
    unit: &'a str,
}

impl<'a> Layout<'a> {
    /// `None` for a text that is all on one line.
    fn of(text: &'a str) -> Option<Self> {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let indent = |line: &'a str| &line[..line.len() - line.trim_start().len()];
        let first_member = text.trim().lines().skip(1).find(|line| line.contains('"'));
        let unit = first_member.map(indent).or((!text.contains('"')).then_some("  "))?;
        Some(Self { newline, unit })
    }
}
