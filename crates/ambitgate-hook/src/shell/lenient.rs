//! Reading a line only for what it plainly does.
//!
//! A lease that holds an interpreter can run any code unseen, so refusing a line that hides
//! something would protect nothing. The rest of such a line is still read.

use brush_parser::ast::{CommandPrefixOrSuffixItem as Item, IoRedirect, SimpleCommand};

use super::directories::Directories;
use super::word::Word;
use super::wrappers::SHELLS;
use super::{Known, Shell};
use crate::need::Need;

impl Shell<'_> {
    /// `None` where the text does not tell, and that is no objection.
    pub(super) fn plainly<T>(&self, known: Known<T>) -> Known<Option<T>> {
        match known {
            Err(why) if self.needs.is_lenient && why.is_hidden => Ok(None),
            known => known.map(Some),
        }
    }

    pub(super) fn tolerate(&self, known: Known<()>) -> Known<()> {
        self.plainly(known).map(drop)
    }

    /// Reads a command that is not followed, such as `source FILE` or `flock LOCK rm FILE`.
    pub(super) fn unfollowed(&mut self, words: &[Word], at: &Directories) -> Known<()> {
        let Some((name, arguments)) = words.split_first() else { return Ok(()) };
        match (name.exact(), arguments) {
            (Some("eval"), _) => {
                let texts: Vec<_> = arguments.iter().map(|it| it.exact().unwrap_or("$_")).collect();
                return self.nested(|shell| shell.script(&texts.join(" "), at));
            }
            (Some("trap"), [action, _, ..])
                if let Some(text) = action.exact().filter(|it| !it.starts_with('-')) =>
            {
                return self.apart(|shell| shell.script(text, at));
            }
            (Some("source" | "."), [file, ..])
                if let Some(bin) = file.exact().and_then(|it| it.strip_suffix("/activate")) =>
            {
                let directories = self.directories(at);
                self.needs.activated.extend(directories.iter().map(|it| it.join(bin)));
            }
            _ => {}
        }
        // Any word may be the command that is run in the end.
        for (index, word) in words.iter().enumerate() {
            self.spend(64 + 8 * words.len())?;
            self.mention(word, at)?;
            let Some(name) = word.exact().and_then(|it| it.rsplit('/').next()) else { continue };
            let rest = &words[index + 1..];
            let argv = words[index..].iter().map(|it| it.exact().map(String::from)).collect();
            self.needs
                .extend([Need::Builtin(name.into()), Need::Maybe { program: name.into(), argv }]);
            let known = self.by_name(name, rest, at);
            self.tolerate(known)?;
        }
        Ok(())
    }

    /// Reads the here-document that a shell with no script takes its commands from.
    pub(super) fn shell_input(
        &mut self,
        command: &SimpleCommand,
        words: &[Word],
        at: &Directories,
    ) -> Known<()> {
        let [name, options @ ..] = words else { return Ok(()) };
        if !SHELLS.contains(&name.start.as_str())
            || !options.iter().all(|it| it.start.starts_with('-'))
        {
            return Ok(());
        }
        for item in command.suffix.iter().flat_map(|items| &items.0) {
            if let Item::IoRedirect(IoRedirect::HereDocument(_, here)) = item {
                self.apart(|shell| shell.script(&here.doc.value, at))?;
            }
        }
        Ok(())
    }
}
