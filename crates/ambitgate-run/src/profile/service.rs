//! Finds the URL of a service, such as a registry, the way that the user's own tool would.

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde::Deserialize;
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(10);
const EXIT_POLL: Duration = Duration::from_millis(2);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    variables: Vec<String>,
    /// Commands that print the URL.
    ask: Vec<Vec<String>>,
    /// What stands before it in their output.
    after: String,
    /// Answers that stand for no URL, and are passed on in its place.
    words: Vec<String>,
    pub default: Option<Url>,
}

impl Service {
    /// A URL without its login, or one of `words`.
    pub fn find(&self, workspace: &Path) -> Option<String> {
        let set = self.variables.iter().find_map(|name| self.answer_in(&env::var(name).ok()?));
        let answer = |words: &Vec<String>| {
            self.answer_in(ask(words, workspace).ok()?.split_once(self.after.as_str())?.1)
        };
        set.or_else(|| self.ask.iter().find_map(answer))
            .or_else(|| without_login(self.default.clone()?))
    }

    fn answer_in(&self, text: &str) -> Option<String> {
        let first = text.trim().split([',', '|']).next();
        let word = self.words.iter().find(|word| Some(word.as_str()) == first);
        word.cloned().or_else(|| without_login(first_url(text)?))
    }
}

fn without_login(mut url: Url) -> Option<String> {
    url.set_password(None).and_then(|()| url.set_username("")).ok()?;
    Some(url.into())
}

fn first_url(text: &str) -> Option<Url> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'(),<>|".contains(c));
    words.into_iter().find_map(|word| {
        let start = ["http://", "https://"].iter().filter_map(|scheme| word.find(scheme)).min()?;
        Url::parse(&word[start..]).ok()
    })
}

/// The command runs unconfined, so it must load nothing that an agent could have written.
fn ask(words: &[String], workspace: &Path) -> io::Result<String> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    if env::home_dir().is_some_and(|home| is_in(&home, workspace)) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let outside = env::vars_os().filter_map(|(name, value)| {
        let parts = env::split_paths(&value).filter(|part| !is_in(part, workspace));
        let parts = Vec::from_iter(parts);
        let kept: OsString = env::join_paths(&parts).ok().filter(|_| !parts.is_empty())?;
        // An option such as `--require=FILE` is no list of paths.
        let named = format!("{}/", workspace.display());
        (!kept.to_string_lossy().contains(&named)).then_some((name, kept))
    });
    let mut output = tempfile::tempfile()?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir("/").env_clear().envs(outside);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null());
    let (mut child, start) = (command.spawn()?, Instant::now());
    while child.try_wait()?.is_none() {
        if start.elapsed() > TIMEOUT {
            child.kill()?;
        }
        thread::sleep(EXIT_POLL);
    }
    output.rewind()?;
    io::read_to_string(output.take(MAX_OUTPUT_BYTES))
}

/// Whether an absolute path, or a directory on the way to it, leads into the workspace.
pub fn is_in(path: &Path, workspace: &Path) -> bool {
    let leads_in = |step: &Path| step.canonicalize().is_ok_and(|real| real.starts_with(workspace));
    path.is_absolute() && path.ancestors().any(leads_in)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_found_as_tools_print_it() {
        for text in [
            "https://a.test/x\n",
            "https://a.test/x,direct",
            "index (default\n   https://a.test/x). This",
            "registry = \"sparse+https://a.test/x\"",
            "<url>https://a.test/x</url>",
        ] {
            assert_eq!(first_url(text).unwrap().as_str(), "https://a.test/x", "{text}");
        }
        assert_eq!(first_url("undefined"), None);
    }
}
