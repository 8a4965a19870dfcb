//! What a page says about itself, in front matter and in a freshness comment.

use std::sync::LazyLock;

use ambitgate_core::text::{Printable, quote};
use regex::Regex;

use super::front_matter::{self, Pairs};
use super::{Field, Key, Reading, Stated, Status, Value, fold};
use crate::stated::settings::Settings;

const FRONT_MATTER: &str = "front matter";
const COMMENT: &str = "freshness comment";

/// The statements of one page. Front matter comes first and overrides the comment.
#[derive(Debug, Default)]
pub(crate) struct Page {
    pub front_matter: Option<Stated>,
    pub comment: Option<Stated>,
}

impl Page {
    pub fn read(name: &str, text: &str, settings: &Settings) -> Self {
        let mut front_matter = match front_matter::read(name, text) {
            Ok(pairs) => pairs.map(|pairs| Stated::of(FRONT_MATTER, &pairs, settings)),
            Err(problem) => {
                Some(Stated::faulty(format!("{FRONT_MATTER}: {}", Printable(&problem))))
            }
        };
        if let Some(broken) = front_matter.as_mut().filter(|stated| stated.fault.is_some()) {
            broken.critical = looks_critical(text).then_some(Ok(true));
        }
        let comment = comment(text).map(|pairs| match pairs.is_empty() {
            true => Stated::faulty(format!("{COMMENT}: expected `{{ owner: '…' reviewed: '…' }}`")),
            false => Stated::of(COMMENT, &pairs, settings),
        });
        Self { front_matter, comment }
    }

    /// Whether the place that an objection's `detail` starts with is in a page.
    pub fn has(detail: &str) -> bool {
        detail.split([':', ',']).next().is_some_and(|it| [FRONT_MATTER, COMMENT].contains(&it))
    }
}

/// A typing error elsewhere in its front matter must not let a critical page drop out unnoticed.
fn looks_critical(text: &str) -> bool {
    let mut pairs = text.split(['\r', '\n']).filter_map(|line| line.split_once([':', '=']));
    pairs.any(|(key, value)| fold(key) == "critical" && !matches!(&*fold(value), "false" | "no"))
}

/// The pairs of `<!-- freshness: { owner: 'web' reviewed: '2026-06-25' } -->`.
fn comment(text: &str) -> Option<Pairs<'_>> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            // Code is matched only to be passed over: a comment shown there is an example.
            r"(?msR)^ *```.*?(^ *```|\z)|^ *~~~.*?(^ *~~~|\z)|`[^`\n]+`|<!--.*?(-->|\z)",
            r"(?i)freshness\s*:?\s*(\{[^}]*|(?:owner|reviewed)\s*:[^}]*)",
            r#"([\w.-]+)['"]?\s*:\s*(?:'([^']*)'|"([^"]*)"|[‘“]([^’”]*)[’”]|([^\s,]+))"#,
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    if !text.contains("<!--") || !(text.contains("reshness") || text.contains("FRESHNESS")) {
        return None;
    }
    let [comments, freshness, pair] = &*PATTERNS;
    let comments = comments.find_iter(text).map(|found| found.as_str());
    let found = comments.filter(|c| c.starts_with("<!--")).find_map(|c| freshness.captures(c))?;
    let pairs = pair.captures_iter(found.get(1)?.as_str()).map(|pair| {
        let (_, [key, value]) = pair.extract();
        (key.into(), Value::Text(value.into()))
    });
    Some(pairs.collect())
}

impl Stated {
    /// What these keys and values state. `place` names them in an objection.
    pub fn of(place: &str, pairs: &Pairs<'_>, settings: &Settings) -> Self {
        let nested = pairs.iter().flat_map(|(name, value)| match value {
            Value::Map(inner) if name.eq_ignore_ascii_case("freshness") => inner.as_slice(),
            _ => &[],
        });
        let mut known: Vec<(Key, &str, &Value<'_>)> = Vec::new();
        for (name, value) in pairs.iter().chain(nested) {
            let key = match (&**name, value.text()) {
                ("<<", _) => {
                    return Stated::faulty(format!("{place}: merge keys (`<<`) are not read"));
                }
                // Jekyll's switch. Other generators put a date under this key.
                ("published", Ok("false" | "False" | "FALSE" | "no")) => {
                    Some(Key { field: Field::Flag(false, Status::Draft), rank: 0, order: None })
                }
                _ => Key::of(name),
            };
            let Some(key) = key else { continue };
            match known.iter().find(|(other, ..)| *other == key) {
                Some((.., other)) if *other == value => {}
                Some(_) if key.field.is_hint() => known.push((key, name, value)),
                Some(_) => {
                    return Stated::faulty(format!("{place}: {} has two values", quote(name)));
                }
                None => known.push((key, name, value)),
            }
        }
        known.sort_by_key(|(key, ..)| key.rank);
        let mut stated = Stated::default();
        for (key, name, value) in known {
            let place = &format_args!("{place}, `{}`", Printable(name));
            let order = key.order.or(settings.date_order);
            stated.take(
                key.field,
                value,
                Reading { vocabulary: &settings.vocabulary, order, place },
            );
        }
        stated
    }
}
