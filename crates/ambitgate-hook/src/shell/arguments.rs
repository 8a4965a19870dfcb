//! A program's arguments, as `getopt` divides them.

use super::word::Word;

#[derive(Default)]
pub(super) struct Arguments {
    /// Each by itself, so that `-rf` is `-r` and `-f`, with its value.
    options: Vec<(String, Option<Word>)>,
    pub operands: Vec<Word>,
    /// How many operands come before a `--`.
    pub before_dashes: Option<usize>,
}

impl Arguments {
    /// `with_value` names, between spaces, the options that take the next word as their value.
    pub fn parse(words: &[Word], with_value: &str) -> Self {
        let (mut parsed, mut words) = (Self::default(), words.iter());
        let takes_value = |name: &str| with_value.split(' ').any(|it| it == name);
        while let Some(word) = words.next() {
            let text = word.start.as_str();
            if parsed.before_dashes.is_some() || !text.starts_with('-') || text == "-" {
                parsed.operands.push(word.clone());
            } else if word.exact() == Some("--") {
                parsed.before_dashes = Some(parsed.operands.len());
            } else if text.starts_with("--") {
                parsed.options.push(match text.split_once('=') {
                    Some((name, _)) => (name.into(), Some(word.after(name.len() + 1))),
                    None => {
                        (text.into(), takes_value(text).then(|| words.next().cloned()).flatten())
                    }
                });
            } else {
                for (at, letter) in text.char_indices().skip(1) {
                    let (name, end) = (format!("-{letter}"), at + letter.len_utf8());
                    if takes_value(&name) {
                        let is_joined = end < text.len() || word.exact().is_none();
                        let value =
                            if is_joined { Some(word.after(end)) } else { words.next().cloned() };
                        parsed.options.push((name, value));
                        break;
                    }
                    parsed.options.push((name, None));
                }
            }
        }
        parsed
    }

    /// The options that have one of `names`, which are between spaces. A long name can be cut
    /// short.
    pub fn named<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a (String, Option<Word>)> {
        self.options.iter().filter(move |(given, _)| {
            let is_start = |name: &str| given.len() > 2 && name.starts_with(given);
            names.split(' ').any(|name| name == given || is_start(name))
        })
    }

    pub fn has(&self, names: &str) -> bool {
        self.named(names).next().is_some()
    }

    pub fn values<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a Word> {
        self.named(names).filter_map(|(_, value)| value.as_ref())
    }
}
