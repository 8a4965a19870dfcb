//! Deciding a command, with a person's answer if the lease asks for one.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use ambitgate::Result;
use ambitgate::api::Backend;
use ambitgate::check::{Check, Checked, Subject};
use ambitgate::lease::Action;
use ambitgate_core::text::quote;
use serde_json::{Value, json};

use super::environment::Changes;
use super::failed;

/// Blocks while a person is asked and `is_wanted` holds. An approval is bound to the exact
/// arguments, to the directory that they are relative to, and to what the agent did to the variables.
pub(super) fn decide(
    backend: &Backend,
    check: Check,
    (arguments, directory, changes): (&[OsString], &Path, Changes),
    mut tell: impl FnMut(&str),
    is_wanted: impl Fn() -> bool,
) -> Result<Checked> {
    let list = |words: &[OsString]| Value::from_iter(words.iter().map(|word| spelled(word)));
    let mut call = json!({"argv": list(arguments), "cwd": spelled(directory.as_ref())});
    let Changes { set, by_shell, unset } = changes;
    for (member, words) in [("env", set), ("shell", by_shell), ("unset", unset)] {
        if !words.is_empty() {
            call[member] = list(&words);
        }
    }
    let mut unannounced = match &check.subject {
        Subject::Action(Action::Command(name)) => Some(quote(name)),
        Subject::Action(Action::Program(path)) | Subject::Path { named: path, .. } => {
            Some(quote(path))
        }
        Subject::Action(_) => None,
    };
    let check = Check { arguments: Some((&call).try_into().map_err(failed)?), ..check };
    let checked = backend.permit(check, |pending| {
        if let Some(command) = unannounced.take() {
            tell(&format!("{command} is {pending}"));
        }
        is_wanted()
    })?;
    // The process that asked gets only an error number.
    if let Err(decision) = &checked
        && decision.rejected_because().is_some()
    {
        tell(&format!("{}: {}", decision.action, decision.reason));
    }
    Ok(checked)
}

/// The check with the command line that the policy's rules are to match, if there is one.
#[cfg(target_os = "linux")]
pub(super) fn with_argv(check: Check, argv: Option<&[OsString]>) -> Result<Check> {
    let Some(argv) = argv else { return Ok(check) };
    let call = json!({"argv": Value::from_iter(argv.iter().map(|word| spelled(word)))});
    Ok(Check { arguments: Some((&call).try_into().map_err(failed)?), ..check })
}

/// Text as itself, and anything else as its bytes, so that no two words look alike.
fn spelled(word: &OsStr) -> Value {
    let bytes = word.as_encoded_bytes();
    word.to_str().map_or_else(|| json!({"bytes": bytes.escape_ascii().to_string()}), Value::from)
}
