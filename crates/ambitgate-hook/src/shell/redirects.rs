//! Redirections, which read and write files without running anything.

use ambitgate::lease::Access;
use ambitgate_core::text::quote;
use brush_parser::ast::{
    IoFd, IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect,
};

use super::directories::Directories;
use super::{Known, Shell, unknown};
use crate::need::{Need, Verb};

/// Opening `/dev/stderr` opens the file behind it anew, so after `2<f` it would write to a file
/// that was only checked for reading. No line may do both, in either order.
#[derive(Default)]
pub(super) struct Streams {
    reopened: bool,
    reversed: bool,
}

impl Streams {
    pub fn settle(&self) -> Known<()> {
        match self.reopened && self.reversed {
            true => Err(unknown("a standard stream may lead to another file here; use `>&2`")),
            false => Ok(()),
        }
    }

    /// Notes that `descriptor` is given something that is open for `access`, if that is known.
    fn attach(&mut self, descriptor: IoFd, access: Option<Access>) {
        self.reversed |= direction(descriptor).is_some_and(|usual| access != Some(usual));
    }
}

impl Shell<'_> {
    pub(super) fn redirect(&mut self, redirect: &IoRedirect, at: &Directories) -> Known<()> {
        let (descriptor, kind, target) = match redirect {
            IoRedirect::HereString(_, word) => return self.word(&word.value, at).map(drop),
            IoRedirect::HereDocument(_, here) if here.requires_expansion => {
                return self.here_document(&here.doc.value, at);
            }
            IoRedirect::HereDocument(..) => return Ok(()),
            IoRedirect::OutputAndError(word, _) => {
                return self.file(&word.value, &[Access::Write], at);
            }
            IoRedirect::File(descriptor, kind, target) => (descriptor, kind, target),
        };
        let accesses: &[_] = match kind {
            Kind::Read | Kind::DuplicateInput => &[Access::Read],
            Kind::Write | Kind::Append | Kind::Clobber | Kind::DuplicateOutput => &[Access::Write],
            Kind::ReadAndWrite => &[Access::Read, Access::Write],
        };
        let descriptor = descriptor.unwrap_or((accesses[0] == Access::Write).into());
        match target {
            Target::Fd(source) => self.streams.attach(descriptor, direction(*source)),
            Target::Duplicate(word) if word.value == "-" => {}
            Target::Duplicate(word) if let Some(source) = descriptor_in(&word.value) => {
                self.streams.attach(descriptor, direction(source));
            }
            Target::Duplicate(word) | Target::Filename(word) => {
                self.streams.attach(descriptor, Some(accesses[0]));
                self.file(&word.value, accesses, at)?;
            }
            Target::ProcessSubstitution(_, inner) => {
                self.apart(|shell| shell.list(&inner.list, at))?;
            }
        }
        Ok(())
    }

    fn file(&mut self, raw: &str, accesses: &[Access], at: &Directories) -> Known<()> {
        let word = self.word(raw, at)?;
        // Only a lenient reading trusts that `$HOME` has its usual value.
        let is_plain = |text: &&str| self.needs.is_lenient && !text.contains(['*', '?', '[', '{']);
        let text = word.exact().or(word.pattern.as_deref().filter(is_plain));
        if self.needs.is_lenient && text.is_none_or(|text| at.paths(text).is_err()) {
            if accesses.contains(&Access::Write) {
                self.change(&Verb::Write, std::slice::from_ref(&word), at)?;
            }
            return self.mention(&word, at);
        }
        let Some(text) = text else {
            return Err(unknown(format!("the file {} is not written out", quote(raw))));
        };
        match (text, accesses) {
            ("/dev/null", _) => {}
            ("/dev/stdin" | "/dev/fd/0", [Access::Read])
            | ("/dev/stdout" | "/dev/stderr" | "/dev/fd/1" | "/dev/fd/2", [Access::Write]) => {
                self.streams.reopened = true;
            }
            _ => {
                for path in at.paths(text)? {
                    self.needs.extend(accesses.iter().map(|&it| Need::path(it, path.clone())));
                }
            }
        }
        Ok(())
    }
}

/// What a standard stream is for.
fn direction(descriptor: IoFd) -> Option<Access> {
    [Access::Read, Access::Write, Access::Write].get(usize::try_from(descriptor).ok()?).copied()
}

/// The 2 of `>&2`, or of `>&2-`.
fn descriptor_in(text: &str) -> Option<IoFd> {
    let digits = text.strip_suffix('-').unwrap_or(text);
    digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
}
