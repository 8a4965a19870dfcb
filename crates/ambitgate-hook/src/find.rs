//! The expression of a `find` command, as far as it tells which files an action is run on.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

/// Tests and options that take one word, and that could choose any file.
const WITH_VALUE: &str = "-amin -anewer -atime -cmin -cnewer -ctime -fprint -fprint0 -fstype -gid \
    -group -ilname -inum -iregex -links -lname -mmin -mtime -newer -newermt -perm -regex \
    -samefile -size -uid -user";
pub(super) const RUNS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
const MAX_NESTING: usize = 32;

/// Alternatives, each of which is a series of tests that must all hold.
#[derive(Debug, Clone, Default)]
pub(super) struct Expression {
    alternatives: Vec<Vec<(bool, Test)>>,
    pub max_depth: Option<usize>,
}

#[derive(Debug, Clone)]
enum Test {
    Name(GlobMatcher),
    Path(GlobMatcher),
    Type(String),
    Group(Expression),
    Prune,
    /// An action that has the file opened.
    Opens,
    True,
    Unknown,
}

/// What an expression does with one file.
#[derive(Default)]
pub(super) struct Outcome {
    pub may_open: bool,
    pub is_pruned: bool,
}

type Words<'a, 'w> = std::slice::Iter<'a, Option<&'w str>>;

impl Expression {
    /// `words` are `None` where they are not known. `opens` says whether a command that `-exec`
    /// runs opens its files, and `is_piped` whether what is printed is opened.
    pub fn parse(
        words: &[Option<&str>],
        opens: &dyn Fn(&[Option<&str>]) -> bool,
        is_piped: bool,
    ) -> Option<Self> {
        let mut parser = Parser { words: words.iter(), opens, is_piped, seen: Seen::default() };
        let mut whole = parser.group(0);
        if is_piped && !parser.seen.action {
            let tests = vec![(true, Test::Group(whole)), (true, Test::Opens)];
            (whole, parser.seen.opening) =
                (Self { alternatives: vec![tests], max_depth: None }, true);
        }
        parser.seen.opening.then_some(Self { max_depth: parser.seen.max_depth, ..whole })
    }

    /// `path` is spelled as `find` would print it, and `kind` is a letter of `-type`.
    pub fn apply(&self, path: &Path, kind: char) -> Outcome {
        let mut outcome = Outcome::default();
        self.holds(path, kind, true, &mut outcome);
        outcome
    }

    /// `None` where it cannot be told. `is_sure` is whether `find` certainly gets this far.
    fn holds(&self, path: &Path, kind: char, is_sure: bool, outcome: &mut Outcome) -> Option<bool> {
        let mut any = Some(false);
        for tests in &self.alternatives {
            let mut all = Some(true);
            for (wanted, test) in tests {
                let is_sure = is_sure && any.is_some() && all.is_some();
                outcome.is_pruned |= is_sure && matches!(test, Test::Prune);
                outcome.may_open |= matches!(test, Test::Opens);
                let result = match test {
                    Test::Name(glob) => {
                        Some(glob.is_match(path.file_name().unwrap_or(path.as_ref())))
                    }
                    Test::Path(glob) => Some(glob.is_match(path)),
                    Test::Type(kinds) => Some(kinds.contains(kind)),
                    Test::Group(inner) => inner.holds(path, kind, is_sure, outcome),
                    Test::Prune | Test::True => Some(true),
                    Test::Opens | Test::Unknown => None,
                };
                all = match result {
                    Some(result) if result != *wanted => Some(false),
                    _ => result.and(all),
                };
                if all == Some(false) {
                    break;
                }
            }
            match all {
                Some(true) => return all,
                Some(false) => {}
                None => any = None,
            }
        }
        any
    }
}

struct Parser<'a, 'w> {
    words: Words<'a, 'w>,
    opens: &'a dyn Fn(&[Option<&str>]) -> bool,
    is_piped: bool,
    seen: Seen,
}

#[derive(Default)]
struct Seen {
    action: bool,
    opening: bool,
    max_depth: Option<usize>,
    /// With `-depth`, a directory's files come first, so `-prune` has no effect.
    depth_first: bool,
}

impl Parser<'_, '_> {
    fn group(&mut self, nesting: usize) -> Expression {
        let (mut alternatives, mut tests, mut wanted) = (Vec::new(), Vec::new(), true);
        while let Some(&word) = self.words.next() {
            match word.unwrap_or_default() {
                ")" if nesting > 0 => break,
                "!" | "-not" => wanted = !wanted,
                "-a" | "-and" => {}
                "-o" | "-or" => alternatives.push(std::mem::take(&mut tests)),
                "," => {
                    tests.push((true, Test::Unknown));
                    alternatives.push(std::mem::take(&mut tests));
                }
                word => {
                    tests.push((std::mem::replace(&mut wanted, true), self.test(word, nesting)))
                }
            }
        }
        alternatives.push(tests);
        Expression { alternatives, max_depth: None }
    }

    fn test(&mut self, word: &str, nesting: usize) -> Test {
        let mut value = || self.words.next().copied().flatten();
        match word {
            "(" if nesting < MAX_NESTING => Test::Group(self.group(nesting + 1)),
            "-name" | "-iname" => glob(word, value()).map_or(Test::Unknown, Test::Name),
            "-path" | "-ipath" | "-wholename" => {
                glob(word, value()).map_or(Test::Unknown, Test::Path)
            }
            "-type" => value().map_or(Test::Unknown, |kinds| Test::Type(kinds.into())),
            "-maxdepth" => {
                self.seen.max_depth = value().and_then(|depth| depth.parse().ok());
                Test::True
            }
            "-mindepth" | "-depth" => {
                // Above `-mindepth` no test is made, and so nothing is pruned.
                self.seen.depth_first |= word == "-depth" || value() != Some("1");
                Test::True
            }
            "-prune" if !self.seen.depth_first => Test::Prune,
            "-print" | "-print0" | "-printf" => {
                if word == "-printf" {
                    value();
                }
                self.action(self.is_piped, Test::True)
            }
            _ if RUNS.contains(&word) => {
                let command = self.words.by_ref().take_while(|it| !matches!(it, Some(";" | "+")));
                let command: Vec<_> = command.copied().collect();
                self.action((self.opens)(&command), Test::Unknown)
            }
            _ => {
                if WITH_VALUE.split_whitespace().any(|name| name == word) {
                    value();
                }
                Test::Unknown
            }
        }
    }

    fn action(&mut self, opens: bool, otherwise: Test) -> Test {
        self.seen.action = true;
        self.seen.opening |= opens;
        if opens { Test::Opens } else { otherwise }
    }
}

/// `None` for a pattern that the library would read otherwise than `find` does.
fn glob(test: &str, pattern: Option<&str>) -> Option<GlobMatcher> {
    let mut pattern = pattern.filter(|it| !it.contains('{') && !it.contains("[:"))?.to_owned();
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    let glob = GlobBuilder::new(&pattern).case_insensitive(test.starts_with("-i")).build().ok()?;
    Some(glob.compile_matcher())
}
