//! The `ambitgate` command itself. Outside a sandbox it acts as the operator, above every lease.

use ambitgate::lease::ActionKind;
use ambitgate_client::supervisor;

use super::Known;
use super::arguments::Arguments;
use super::word::Word;
use crate::need::Uncheckable;

/// These issue, approve, end and change nothing.
#[rustfmt::skip]
const READ_ONLY: [&str; 15] = [
    "completions", "doctor", "explain", "help", "journal log", "journal replay", "journal verify",
    "lease list", "lease narrow", "lease show", "policy show", "profile list", "profile show",
    "schema", "validate",
];

pub(super) fn check(words: &[Word]) -> Known<()> {
    let known = words.iter().take_while(|word| word.exact().is_some()).count();
    let arguments = Arguments::parse(&words[..known], "--home --store --url");
    let names: Vec<_> = arguments.operands.iter().filter_map(Word::exact).collect();
    let has_no_command = names.is_empty() && known == words.len();
    let is_given = |command: &&str| names.starts_with(&Vec::from_iter(command.split(' ')));
    // Inside a sandbox the command can only call what the lease's holder may.
    if has_no_command || READ_ONLY.iter().any(is_given) || supervisor::socket().is_some() {
        return Ok(());
    }
    let why = "this `ambitgate` command would act as the operator; ask the user to run it";
    Err(Uncheckable::new(ActionKind::Command, why))
}
