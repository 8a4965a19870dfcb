//! Programs whose arguments plainly say which files they remove, move or overwrite.

use super::arguments::Arguments;
use super::directories::Directories;
use super::word::Word;
use super::{Known, Shell};
use crate::need::{Need, Operand, Verb};

impl Shell<'_> {
    pub(super) fn writer(&mut self, name: &str, words: &[Word], at: &Directories) -> Known<()> {
        let parse = |with_value| Arguments::parse(words, with_value);
        // PowerShell ignores the case of its commands.
        let (verb, files) = match name.to_ascii_lowercase().as_str() {
            "rm" | "rmdir" | "unlink" | "shred" | "trash" | "del" | "remove-item" => {
                (Verb::Remove, parse("").operands)
            }
            "tee" | "add-content" | "clear-content" | "out-file" | "set-content" => {
                (Verb::Write, parse("").operands)
            }
            "touch" | "truncate" => (Verb::Write, parse("-d -r -s -t --reference").operands),
            "mkdir" => (Verb::MakeDirectory, parse("-m").operands),
            "chmod" | "chown" | "chgrp" => (Verb::Edit, parse("").operands),
            "patch" => (Verb::Edit, parse("-d -i -p").operands),
            "gzip" | "bzip2" | "xz" if !parse("").has("-c -k --keep --stdout") => {
                (Verb::Remove, parse("").operands)
            }
            "sed" | "perl" if parse("-e -f -I -M").has("-i --in-place") => {
                (Verb::Edit, parse("-e -f").operands)
            }
            "sort" => (Verb::Write, parse("-o --output").values("-o --output").cloned().collect()),
            "dd" => {
                let outputs = words.iter().filter(|word| word.start.starts_with("of="));
                (Verb::Write, outputs.map(|word| word.after("of=".len())).collect())
            }
            "find" => return self.find_deletes(words, at),
            name @ ("cp" | "install" | "ln" | "mv" | "rsync" | "copy-item" | "move-item") => {
                return self.place(name, words, at);
            }
            _ => return Ok(()),
        };
        self.change(&verb, &files, at)
    }

    pub(super) fn change(&mut self, verb: &Verb, words: &[Word], at: &Directories) -> Known<()> {
        for word in words {
            let operands = self.operands(word, at)?;
            self.spend(64 * operands.len())?;
            self.needs.extend(operands.into_iter().map(|it| Need::Change(verb.clone(), it)));
        }
        Ok(())
    }

    pub(super) fn place(&mut self, name: &str, words: &[Word], at: &Directories) -> Known<()> {
        let with_value = match name {
            "rsync" => "--exclude --include",
            "install" => "-g -m -o -t --target-directory",
            _ => "-S -t --target-directory",
        };
        let arguments = Arguments::parse(words, with_value);
        let (target, sources) =
            match (arguments.values("-t --target-directory").last(), &arguments.operands[..]) {
                (Some(target), sources) | (None, [sources @ .., target]) => (target, sources),
                (None, []) => return Ok(()),
            };
        match name {
            "mv" | "move-item" => self.change(&Verb::Remove, sources, at)?,
            // The file can then be changed under its other name.
            "ln" if !arguments.has("-s --symbolic") => self.change(&Verb::Edit, sources, at)?,
            _ => {}
        }
        let enters = !arguments.has("-T --no-target-directory");
        for directory in self.directories(at) {
            let at = Directories::only(&directory);
            for target in self.operands(target, &at)? {
                for source in sources {
                    let enters = enters && !(name == "rsync" && source.start.ends_with('/'));
                    let mut sources = self.operands(source, &at)?;
                    if sources.is_empty() {
                        // A file whose name is not known still replaces a target that is no folder.
                        sources.push(Operand::Exact("/-".into()));
                    }
                    self.spend(64 * sources.len())?;
                    let verb = Verb::Place { target: target.clone(), enters, links: name == "ln" };
                    self.needs.extend(sources.into_iter().map(|it| Need::Change(verb.clone(), it)));
                }
            }
        }
        Ok(())
    }

    /// Only a `find` that chooses by names alone is plain.
    fn find_deletes(&mut self, words: &[Word], at: &Directories) -> Known<()> {
        let starts = words.iter().take_while(|word| !word.start.starts_with(['-', '(', '!']));
        let (starts, tests) = words.split_at(starts.count());
        let (mut tests, mut names) = (tests.iter().map(Word::exact), Vec::new());
        loop {
            match tests.next().flatten() {
                Some("-depth" | "-o" | "-print" | "(" | ")") => {}
                Some("-maxdepth" | "-mindepth") => drop(tests.next()),
                Some("-type") if matches!(tests.next(), Some(Some("d" | "f"))) => {}
                Some("-name" | "-iname") if let Some(Some(name)) = tests.next() => {
                    names.push(name.into());
                }
                Some("-exec" | "-execdir") if tests.next() == Some(Some("rm")) => break,
                Some("-delete") => break,
                _ => return Ok(()),
            }
        }
        let verb = if names.is_empty() { Verb::Remove } else { Verb::RemoveNamed(names) };
        if starts.is_empty() {
            let here = self.directories(at).into_iter().map(Operand::Exact);
            self.needs.extend(here.map(|it| Need::Change(verb.clone(), it)));
        }
        self.change(&verb, starts, at)
    }
}
