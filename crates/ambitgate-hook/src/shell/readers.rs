//! Programs that open every file under a directory.

use std::path::PathBuf;
use std::sync::Arc;

use super::arguments::Arguments;
use super::directories::Directories;
use super::mentions::opens_files;
use super::word::Word;
use super::{Known, Shell};
use crate::find::Expression;
use crate::need::{Need, Operand};
use crate::search::{Filter, Search, Searcher};

pub(super) const GREP_VALUES: &str = "-A -B -C -D -d -e -f -m --after-context --before-context --binary-files \
    --context --devices --directories --exclude --exclude-dir --exclude-from --file --include \
    --label --max-count --regexp";
pub(super) const RIPGREP_VALUES: &str = "-A -B -C -E -M -T -d -e -f -g -j -m -r -t --after-context \
    --before-context --color --colors --context --encoding --engine --file --glob --iglob \
    --ignore-file --max-columns --max-count --max-depth --max-filesize --regexp --replace --sort \
    --sortr --threads --type --type-add --type-not";
pub(super) const GIT_GREP_VALUES: &str = "-A -B -C -e -f -m --after-context --before-context --context \
    --max-count --max-depth --threads";

impl Shell<'_> {
    pub(super) fn reader(&mut self, name: &str, words: &[Word], at: &Directories) -> Known<()> {
        let searched = match name {
            "grep" | "egrep" | "fgrep" | "ugrep" => grep(words),
            "rg" => ripgrep(words, self.feeds_reader),
            "find" | "bfs" => return self.find_opens(words, at),
            _ => None,
        };
        let Some((arguments, filter)) = searched else { return Ok(()) };
        let has_pattern = arguments.has("-e -f --file --files --regexp");
        let given = arguments.operands.get(usize::from(!has_pattern)..).unwrap_or_default();
        if given.is_empty() && name == "rg" && self.is_piped {
            return Ok(());
        }
        self.search(given, at, |_| filter.clone())
    }

    /// `git grep`, and `git ls-files` where what it lists is opened.
    pub(super) fn git_reads(
        &mut self,
        command: &str,
        words: &[Word],
        at: &Directories,
    ) -> Known<()> {
        let is_grep = command == "grep";
        let arguments = Arguments::parse(words, if is_grep { GIT_GREP_VALUES } else { "-x -X" });
        let skipped = usize::from(is_grep && !arguments.has("-e -f"));
        let operands = arguments.operands.iter().enumerate().skip(skipped);
        let mut listing = Vec::from(["ls-files", "-z", "--cached"].map(String::from));
        let has =
            |names: &str| words.iter().any(|it| names.split(' ').any(|name| it.start == name));
        if has("--untracked --no-index --others") || !is_grep && arguments.has("-o") {
            listing.push("--others".into());
            if has("--exclude-standard") || has("--untracked") && !has("--no-exclude-standard") {
                listing.push("--exclude-standard".into());
            }
        } else if has("--recurse-submodules") {
            listing.push("--recurse-submodules".into());
        }
        for directory in self.directories(at) {
            let (mut trees, mut paths) = (Vec::new(), Vec::new());
            for (index, word) in operands.clone() {
                // A word that is not known could be the whole tree.
                let text = word.text().unwrap_or(".");
                let is_path = match arguments.before_dashes {
                    Some(dashes) => index >= dashes,
                    None => text.starts_with(':') || text.contains(['*', '?']),
                };
                match !is_grep || is_path || directory.join(text).exists() {
                    true => paths.push(text.to_owned()),
                    false => trees.push(Some(format!("--with-tree={text}"))),
                }
            }
            for tree in if trees.is_empty() { vec![None] } else { trees } {
                self.spend(1 << 16)?;
                let line = listing.iter().cloned().chain(tree).chain(["--".into()]);
                let searcher = Searcher::Git(line.chain(paths.clone()).collect());
                let filter = Filter { searcher, ..Filter::default() };
                self.search(&[], &Directories::only(&directory), |_| filter.clone())?;
            }
        }
        Ok(())
    }

    fn find_opens(&mut self, words: &[Word], at: &Directories) -> Known<()> {
        let is_option = |word: &&Word| matches!(word.exact(), Some("-H" | "-L" | "-P"));
        let (options, words) = words.split_at(words.iter().take_while(is_option).count());
        let starts = words.iter().take_while(|word| !word.start.starts_with(['-', '(', '!']));
        let (starts, tests) = words.split_at(starts.count());
        let tests: Vec<_> = tests.iter().map(Word::exact).collect();
        let opens =
            |command: &[Option<&str>]| command.first().copied().flatten().is_none_or(opens_files);
        self.spend(1024 * tests.len())?;
        let Some(expression) = Expression::parse(&tests, &opens, self.feeds_reader) else {
            return Ok(());
        };
        let (expression, follows_links) =
            (Arc::new(expression), options.iter().any(|it| it.start == "-L"));
        self.search(starts, at, |start| {
            let spelled = PathBuf::from(start.and_then(Word::text).unwrap_or("."));
            let searcher = Searcher::Find(expression.clone(), spelled);
            Filter { searcher, follows_links, ..Filter::default() }
        })
    }

    /// Adds a search of each of `roots`, or with none, of the directory that the shell is in.
    fn search(
        &mut self,
        roots: &[Word],
        at: &Directories,
        filter: impl Fn(Option<&Word>) -> Filter,
    ) -> Known<()> {
        for directory in self.directories(at) {
            let here = roots.is_empty().then(|| (None, Operand::Exact(directory.clone())));
            // A search leaves a denied root to the check of its name, and this one has no word.
            self.needs.extend(here.iter().map(|(_, root)| Need::Mention(root.clone())));
            let mut found = Vec::from_iter(here);
            for word in roots {
                let operands = self.operands(word, &Directories::only(&directory))?;
                found.extend(operands.into_iter().map(|root| (Some(word), root)));
            }
            for (word, root) in found {
                let filter = filter(word);
                self.spend(256 * filter.globs.len())?;
                self.needs.search(Search::new(root, &directory, filter)?);
            }
        }
        Ok(())
    }
}

fn grep(words: &[Word]) -> Option<(Arguments, Filter)> {
    let arguments = Arguments::parse(words, GREP_VALUES);
    let follows_links = arguments.has("-R --dereference-recursive");
    let recurses = arguments.values("-d --directories").any(|it| it.exact() == Some("recurse"));
    let (mut globs, mut folders) = (Vec::<String>::new(), Vec::new());
    for (name, value) in arguments.named("--include --exclude --exclude-dir") {
        let Some((word, text)) = value.as_ref().and_then(|it| Some((it, it.text()?))) else {
            continue;
        };
        let bare = text.trim_end_matches('/');
        // Grep matches base names, and knows no braces but those that the shell expands.
        let is_name = !bare.contains('/') && (word.exact().is_none() || !text.contains('{'));
        match name.as_str() {
            "--include" => globs.push(text.into()),
            "--exclude" if is_name && bare == text => globs.push(format!("!{text}")),
            "--exclude-dir" if is_name => folders.push(format!("!{bare}/")),
            _ => {}
        }
    }
    // Grep opens a file that no option names, unless the first of them is `--include`.
    let first = arguments.named("--include --exclude").find(|(name, _)| name != "--exclude-dir");
    let includes = globs.iter().any(|glob| !glob.starts_with('!'));
    if !includes || first.is_some_and(|(name, _)| name == "--exclude") {
        globs.insert(0, "*".into());
    }
    // Only `--exclude-dir` keeps it out of a directory.
    globs.extend(["*/".into()].into_iter().chain(folders));
    let is_recursive = follows_links || recurses || arguments.has("-r --recursive");
    let filter = Filter { searcher: Searcher::Grep, globs, follows_links, ..Filter::default() };
    is_recursive.then_some((arguments, filter))
}

fn ripgrep(words: &[Word], feeds_reader: bool) -> Option<(Arguments, Filter)> {
    let arguments = Arguments::parse(words, RIPGREP_VALUES);
    let texts = |names| arguments.values(names).filter_map(Word::text).map(String::from).collect();
    let unrestricted = arguments.named("-u --unrestricted").count();
    let filter = Filter {
        searcher: Searcher::Ripgrep,
        globs: texts("-g --glob --iglob"),
        types: texts("-t --type"),
        skips_hidden: unrestricted < 2 && !arguments.has("-. --hidden"),
        skips_ignored: unrestricted < 1 && !arguments.has("--no-ignore-vcs"),
        follows_links: arguments.has("-L --follow"),
    };
    let only_lists = words.iter().any(|word| word.exact() == Some("--files"));
    (!only_lists || feeds_reader).then_some((arguments, filter))
}
