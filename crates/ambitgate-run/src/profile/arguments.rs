//! Adds the profiles' arguments to a command line, and keeps the user's own from undoing them.

use std::ffi::OsString;
use std::path::Path;

use ambitgate::{Error, Result};
use ambitgate_core::text::quote;
use serde_json::Value;

use super::{Profiles, fits, settings};

/// These start the program that follows their options, variables and numbers.
const WRAPPERS: [&str; 8] = ["env", "nice", "nohup", "npx", "setsid", "stdbuf", "time", "timeout"];

impl Profiles {
    /// A command line, with the profiles' arguments for its program after that program's name.
    pub fn command_line(&self, given: &[OsString]) -> Result<Vec<OsString>> {
        let Some(at) = given.iter().position(|word| !is_wrapping(word)) else {
            return Ok(given.into());
        };
        let (name, mut rest, mut added) = (name_of(&given[at]), given[at + 1..].to_vec(), vec![]);
        let options = rest.split_mut(|word| word == "--").next().unwrap_or_default();
        for resolved in &self.all {
            refuse(resolved.profile.refuse.get(name).map_or(&[], Vec::as_slice), options)?;
            let words = resolved.profile.arguments.get(name).into_iter().flatten();
            added.extend(words.filter_map(|word| resolved.expand(word)));
        }
        for (option, value) in added.iter().zip(added.iter().skip(1)) {
            if let Ok(members @ Value::Object(_)) = serde_json::from_str(value) {
                lay_over(option, &members, options)?;
            }
        }
        Ok([&given[..=at], &Vec::from_iter(added.into_iter().map(OsString::from)), &rest].concat())
    }
}

fn name_of(word: &OsString) -> &str {
    Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_wrapping(word: &OsString) -> bool {
    let text = word.to_string_lossy();
    WRAPPERS.contains(&name_of(word))
        || text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        || text.contains('=')
}

/// A pattern is tried on each word, and on each option with its value.
fn refuse(patterns: &[String], given: &[OsString]) -> Result<()> {
    let words = Vec::from_iter(given.iter().map(|word| word.to_string_lossy().into_owned()));
    let pairs = words.windows(2).map(|pair| pair.join("="));
    let is_refused = |word: &String| patterns.iter().any(|pattern| fits(pattern, word));
    words.iter().cloned().chain(pairs).find(is_refused).map_or(Ok(()), |word| {
        Err(undone(&word).help("leave it out; `ambitgate profile show --source NAME` says why"))
    })
}

/// A program takes the last value of an option, so the user's JSON must have the profile's too.
fn lay_over(option: &str, members: &Value, given: &mut [OsString]) -> Result<()> {
    let (joined, mut is_value) = (format!("{option}="), false);
    for word in given {
        let text = word.to_string_lossy().into_owned();
        let value = if is_value { Some(&*text) } else { text.strip_prefix(&joined) };
        if let Some(value) = value {
            let Ok(mut own @ Value::Object(_)) = serde_json::from_str(value) else {
                let help = format!("give it JSON, which is merged: {option} \"$(cat FILE)\"");
                return Err(undone(option).help(help));
            };
            settings::merge(&mut own, members.clone());
            *word = format!("{}{own}", if is_value { "" } else { &joined }).into();
        }
        is_value = text == option;
    }
    Ok(())
}

fn undone(word: &str) -> Error {
    let reason = format!("{} would undo what the profile sets, such as its hook", quote(word));
    Error::refused("argument_refused", reason)
}
