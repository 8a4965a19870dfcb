//! Programs that search every file under a directory.

use super::arguments::Arguments;
use super::directories::Directories;
use super::word::Word;
use super::{Known, Shell};
use crate::need::Operand;
use crate::search::{Filter, Search};

const GREP_VALUES: &str =
    "-A -B -C -D -d -e -f -m --exclude --exclude-dir --file --include --regexp";
const RIPGREP_VALUES: &str = "-A -B -C -E -M -T -d -e -f -g -j -m -r -t --file --glob --iglob \
    --max-count --max-depth --regexp --replace --sort --type --type-not";

impl Shell<'_> {
    pub(super) fn reader(&mut self, name: &str, words: &[Word], at: &Directories) -> Known<()> {
        let searched = match name {
            "grep" | "egrep" | "fgrep" => grep(words),
            "rg" => ripgrep(words),
            _ => None,
        };
        let Some((arguments, filter)) = searched else { return Ok(()) };
        let has_pattern = arguments.has("-e -f --file --regexp");
        let given = arguments.operands.get(usize::from(!has_pattern)..).unwrap_or_default();
        if given.is_empty() && name == "rg" && self.is_piped {
            return Ok(());
        }
        for directory in self.directories(at) {
            let mut roots =
                Vec::from_iter(given.is_empty().then(|| Operand::Exact(directory.clone())));
            for word in given {
                roots.extend(self.operands(word, &Directories::only(&directory))?);
            }
            for root in roots {
                self.spend(256 * filter.globs.len())?;
                self.needs.search(Search::of_program(root, &directory, filter.clone())?);
            }
        }
        Ok(())
    }
}

fn grep(words: &[Word]) -> Option<(Arguments, Filter)> {
    let arguments = Arguments::parse(words, GREP_VALUES);
    let follows_links = arguments.has("-R --dereference-recursive");
    let recurses = arguments.values("-d --directories").any(|it| it.exact() == Some("recurse"));
    let glob = |(name, value): &(String, Option<Word>)| {
        let text = value.as_ref()?.text()?;
        match name.as_str() {
            "--include" => Some(text.into()),
            "--exclude" => Some(format!("!{text}")),
            _ => Some(format!("!{}/", text.trim_end_matches('/'))),
        }
    };
    let globs = arguments.named("--include --exclude --exclude-dir").filter_map(glob).collect();
    let is_recursive = follows_links || recurses || arguments.has("-r --recursive");
    is_recursive.then_some((arguments, Filter { globs, follows_links, ..Filter::default() }))
}

fn ripgrep(words: &[Word]) -> Option<(Arguments, Filter)> {
    let arguments = Arguments::parse(words, RIPGREP_VALUES);
    let texts = |names| arguments.values(names).filter_map(Word::text).map(String::from).collect();
    let unrestricted = arguments.named("-u --unrestricted").count();
    let filter = Filter {
        globs: texts("-g --glob --iglob"),
        types: texts("-t --type"),
        skips_hidden: unrestricted < 2 && !arguments.has("-. --hidden"),
        skips_ignored: unrestricted < 1 && !arguments.has("--no-ignore-vcs"),
        follows_links: arguments.has("-L --follow"),
    };
    let only_lists = words.iter().any(|word| word.exact() == Some("--files"));
    (!only_lists).then_some((arguments, filter))
}
