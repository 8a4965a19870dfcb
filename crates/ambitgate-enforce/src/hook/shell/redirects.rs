//! Redirections, which read and write files without running anything.

use ambitgate::lease::Access;
use ambitgate_core::text::quote;
use brush_parser::ast::{IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect};

use super::directories::Directories;
use super::{Known, Shell, unknown};
use crate::hook::needs::Need;

impl Shell<'_> {
    pub(super) fn redirect(&mut self, redirect: &IoRedirect, at: &Directories) -> Known<()> {
        let (kind, target) = match redirect {
            IoRedirect::HereString(_, word) => return self.word(&word.value, at).map(drop),
            IoRedirect::HereDocument(_, here) if here.requires_expansion => {
                return self.here_document(&here.doc.value, at);
            }
            IoRedirect::HereDocument(..) => return Ok(()),
            IoRedirect::OutputAndError(word, _) => {
                return self.file(&word.value, &[Access::Write], at);
            }
            IoRedirect::File(_, kind, target) => (kind, target),
        };
        let accesses: &[_] = match kind {
            Kind::Read | Kind::DuplicateInput => &[Access::Read],
            Kind::Write | Kind::Append | Kind::Clobber | Kind::DuplicateOutput => &[Access::Write],
            Kind::ReadAndWrite => &[Access::Read, Access::Write],
        };
        let is_descriptor = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        match target {
            Target::Fd(_) => Ok(()),
            Target::Duplicate(word)
                if is_descriptor(word.value.strip_suffix('-').unwrap_or(&word.value)) =>
            {
                Ok(())
            }
            Target::Duplicate(word) | Target::Filename(word) => {
                self.file(&word.value, accesses, at)
            }
            Target::ProcessSubstitution(_, inner) => {
                self.apart(|shell| shell.list(&inner.list, at))
            }
        }
    }

    fn file(&mut self, raw: &str, accesses: &[Access], at: &Directories) -> Known<()> {
        let word = self.word(raw, at)?;
        let Some(text) = word.exact() else {
            return Err(unknown(format!("the file {} is not written out", quote(raw))));
        };
        if text != "/dev/null" {
            for path in at.paths(text)? {
                self.needs.extend(accesses.iter().map(|&access| Need::path(access, path.clone())));
            }
        }
        Ok(())
    }
}
