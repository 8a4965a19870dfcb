//! Programs, and those among them whose job is to run another.

use ambitgate_core::text::quote;

use super::builtins::{HARMLESS_LETTERS, is_harmless, unknown_option};
use super::directories::Directories;
use super::mentions::opens_files;
use super::word::{Shape, Word};
use super::{Known, Shell, operator, unknown};
use crate::find;
use crate::need::Need;

pub(super) const SHELLS: [&str; 6] = ["ash", "bash", "dash", "ksh", "sh", "zsh"];
/// These run a command in ways that are not followed.
#[rustfmt::skip]
const OPAQUE: [&str; 21] = [
    "bwrap", "chroot", "chrt", "cmd", "csh", "fish", "flock", "ltrace", "nsenter", "parallel",
    "powershell", "pwsh", "runuser", "script", "setpriv", "strace", "su", "taskset", "tcsh",
    "unshare", "watch",
];

/// A program that takes options, then `operands` words, then a command. An option that is not
/// listed is not followed.
struct Wrapper {
    name: &'static str,
    flags: &'static [&'static str],
    with_value: &'static [&'static str],
    operands: usize,
}

#[rustfmt::skip]
const WRAPPERS: [Wrapper; 12] = [
    Wrapper::new("busybox", &[], &[]),
    Wrapper::new("doas", &["-n"], &["-u"]),
    Wrapper::new("env", &["-", "-0", "-i", "--ignore-environment"], &["-u", "--unset"]),
    Wrapper::new("ionice", &["-t"], &["-c", "-n"]),
    Wrapper::new("nice", &[], &["-n", "--adjustment"]),
    Wrapper::new("nohup", &[], &[]),
    Wrapper::new("setsid", &["-f", "-w", "--fork", "--wait"], &[]),
    Wrapper::new("stdbuf", &[], &["-e", "-i", "-o"]),
    Wrapper::new("sudo", &["-E", "-H", "-n"], &["-g", "-u"]),
    Wrapper::new("time", &["-p", "-v"], &["-f", "--format"]),
    Wrapper {
        operands: 1,
        ..Wrapper::new(
            "timeout",
            &["-v", "--foreground", "--preserve-status"],
            &["-k", "-s", "--kill-after", "--signal"],
        )
    },
    Wrapper::new(
        "xargs",
        &["-0", "-r", "-t", "-x", "-0r", "-r0", "--no-run-if-empty", "--null"],
        &["-I", "-L", "-P", "-d", "-n", "-s", "--delimiter", "--max-args", "--max-procs"],
    ),
];

impl Shell<'_> {
    /// Reads a command whose first word names a program.
    pub(super) fn execute(&mut self, words: &[Word], at: &Directories) -> Known<()> {
        let Some((program, arguments)) = words.split_first() else { return Ok(()) };
        let program = program.required()?;
        let name = program.rsplit('/').next().unwrap_or(program);
        let argv: Vec<_> = words.iter().map(|word| word.exact().map(String::from)).collect();
        let programs = if program.contains('/') { at.paths(program)? } else { vec![name.into()] };
        let programs = programs.iter().map(|path| path.to_string_lossy().into());
        self.needs.extend(programs.map(|program| Need::Command { program, argv: argv.clone() }));
        self.mentions(name, arguments, at)?;
        if matches!(arguments, [only] if matches!(only.exact(), Some("--version" | "--help"))) {
            return Ok(());
        }
        self.by_name(name, arguments, at)?;
        match WRAPPERS.iter().find(|wrapper| wrapper.name == name) {
            Some(wrapper) => self.apart(|shell| shell.wrapped(wrapper, arguments, at)),
            None if SHELLS.contains(&name) => self.apart(|shell| shell.shell(name, arguments, at)),
            None if name == "find" => self.apart(|shell| shell.find(arguments, at)),
            None if OPAQUE.contains(&name) => {
                Err(unknown(format!("what {} runs is not followed", quote(name))))
            }
            None if name == "apply_patch" => {
                Err(super::unreadable("a patch in a shell line is not read; use the patch tool"))
            }
            None => Ok(()),
        }
    }

    /// Reads what a well-known program does by itself.
    pub(super) fn by_name(&mut self, name: &str, words: &[Word], at: &Directories) -> Known<()> {
        match name {
            "git" => self.git(words, at),
            "ambitgate" => operator::check(words),
            _ => self.writer(name, words, at).and_then(|()| self.reader(name, words, at)),
        }
    }

    fn wrapped(&mut self, wrapper: &Wrapper, arguments: &[Word], at: &Directories) -> Known<()> {
        let (placeholder, mut rest) = wrapper.after_options(arguments)?;
        while let [setting, later @ ..] = rest
            && matches!(wrapper.name, "env" | "sudo")
            && setting.start.contains('=')
        {
            self.name_or_setting(setting)?;
            rest = later;
        }
        if wrapper.name != "xargs" || rest.is_empty() {
            return self.execute(rest, at);
        }
        // A later option can cancel `-I`, so the input may be added at the end in any case.
        let input = Word { shape: Shape::Many, ..Word::unknown("the input of xargs") };
        let command = rest.iter().map(|word| filled_in(word, placeholder.as_deref()));
        self.execute(&command.chain([input]).collect::<Vec<_>>(), at)
    }

    /// Only `-c` with its text written out. A script, or commands on standard input, are not here.
    fn shell(&mut self, name: &str, arguments: &[Word], at: &Directories) -> Known<()> {
        let (letters, mut has_text) = (format!("{HARMLESS_LETTERS}cl"), false);
        for word in arguments {
            match word.required()? {
                option if is_harmless(option, &letters) => {
                    has_text |= option.starts_with('-') && option.contains('c')
                }
                "--noprofile" | "--norc" | "--" => {}
                option if option.starts_with(['-', '+']) => {
                    return Err(unknown_option(name, option));
                }
                text if has_text
                    && name != "bash"
                    && !self.needs.is_lenient
                    && has_bash_syntax(text) =>
                {
                    let name = quote(name);
                    return Err(unknown(format!(
                        "{name} may not read this as bash does; use bash"
                    )));
                }
                text if has_text => return self.script(text, at),
                _ => break,
            }
        }
        Err(unknown(format!(
            "{} would run commands that are not in the line; give them with -c",
            quote(name)
        )))
    }

    /// An argument whose value is not known may be `-exec` too, or the `;` that ends one.
    fn find(&mut self, arguments: &[Word], at: &Directories) -> Known<()> {
        let may_end = |word: &Word| word.exact().is_none_or(|text| text == ";" || text == "+");
        let is_syntax =
            |text: &str| text.starts_with('-') || ["(", ")", "!", ";", "+", "{}"].contains(&text);
        for (index, word) in arguments.iter().enumerate() {
            if word.shape == Shape::Many && !self.needs.is_lenient {
                return Err(unknown(format!("put {} in quotes for `find`", quote(&word.raw))));
            }
            let rest = &arguments[index + 1..];
            let runs = match word.exact() {
                Some(text) => find::RUNS.contains(&text),
                None if self.needs.is_lenient => false,
                None => {
                    rest.first().is_some_and(|next| !next.exact().is_some_and(is_syntax))
                        && rest.iter().skip(1).any(may_end)
                }
            };
            if runs {
                let ends = |at: &usize| match rest[*at].exact() {
                    Some("+") => *at > 0 && rest[at - 1].exact() == Some("{}"),
                    text => text == Some(";"),
                };
                let command = &rest[..(0..rest.len()).find(ends).unwrap_or(rest.len())];
                let command: Vec<_> = command.iter().map(|it| filled_in(it, Some("{}"))).collect();
                let stays = matches!(word.exact(), Some("-exec" | "-ok"));
                self.execute(&command, if stays { at } else { &Directories::Anywhere })?;
            }
        }
        Ok(())
    }
}

impl Wrapper {
    const fn new(
        name: &'static str,
        flags: &'static [&'static str],
        with_value: &'static [&'static str],
    ) -> Self {
        Self { name, flags, with_value, operands: 0 }
    }

    /// The value of `-I`, if it was given, and the words from the command on.
    fn after_options<'w>(&self, mut words: &'w [Word]) -> Known<(Option<String>, &'w [Word])> {
        let mut placeholder = None;
        while let [word, later @ ..] = words
            && word.start.starts_with('-')
        {
            words = later;
            let option = word.required()?;
            if option == "--" {
                break;
            }
            let (name, joined) = match option.split_once('=').filter(|_| option.starts_with("--")) {
                Some(long) => long,
                None if option.starts_with("--") => (option, ""),
                None => option.split_at_checked(2).unwrap_or((option, "")),
            };
            let value = match words {
                _ if self.flags.contains(&option) => continue,
                _ if !self.with_value.contains(&name)
                    || option.ends_with('=') && joined.is_empty() =>
                {
                    return Err(unknown_option(self.name, option));
                }
                [value, later @ ..] if joined.is_empty() => {
                    words = later;
                    value.required()?
                }
                _ => joined,
            };
            placeholder = if name == "-I" { Some(value.to_owned()) } else { placeholder };
        }
        let (operands, command) = words.split_at(self.operands.min(words.len()));
        operands.iter().try_for_each(|operand| operand.required().map(drop))?;
        Ok((placeholder, command))
    }
}

/// Whether these words are an `xargs` whose command opens the files that it is given.
pub(super) fn opens_its_input(words: &[Word]) -> bool {
    let xargs = WRAPPERS.iter().find(|it| it.name == "xargs");
    let (Some(xargs), [name, arguments @ ..]) = (xargs, words) else { return false };
    let opens =
        |(_, command): (_, &[Word])| command.first().is_some_and(|it| opens_files(&it.start));
    name.exact() == Some("xargs") && xargs.after_options(arguments).map_or(true, opens)
}

/// To dash, `((rm))` is two subshells, `[[ a || rm ]]` is two commands, and `$'` escapes nothing.
fn has_bash_syntax(text: &str) -> bool {
    let text = text.replace("\\\n", "").replace("$((", "");
    ["((", "[[", "$'", "&>"].iter().any(|syntax| text.contains(syntax))
}

/// `word`, with a value that is not known if it has `placeholder` in it.
fn filled_in(word: &Word, placeholder: Option<&str>) -> Word {
    match placeholder {
        Some(placeholder) if word.start.contains(placeholder) || word.shape != Shape::Exact => {
            Word { shape: word.shape.max(Shape::One), ..Word::unknown(&word.raw) }
        }
        _ => word.clone(),
    }
}
