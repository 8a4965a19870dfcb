//! An agent's settings file, with the hook put in or taken out.

mod splice;
mod trust;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ambitgate::lease::resolve;
use ambitgate::{Error, Result, files};
use ambitgate_core::{json, text};
use serde_json::{Value, json};

pub use self::trust::CodexTrust;
use crate::agent::Agent;
use crate::guard::{APPROVAL_TIMEOUT, TIMEOUT};
use crate::need::shell_quoted;

const MAX_BYTES: u64 = 16 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A settings file, as text. Whatever is not the hook is kept byte for byte.
#[derive(Clone)]
pub struct Settings {
    agent: Agent,
    path: PathBuf,
    mark: &'static str,
    text: String,
    saved: String,
    value: Value,
}

impl Settings {
    /// A file that is absent or empty has no settings.
    pub fn open(agent: Agent, path: &Path) -> Result<Self> {
        let bytes = if path.exists() { files::read(path, MAX_BYTES)? } else { Vec::new() };
        let text = text::decode(&bytes).map_err(|error| invalid(path, &error))?;
        let text = if text.trim().is_empty() { "{}\n".into() } else { text.into_owned() };
        let mark = if bytes.starts_with(BYTE_ORDER_MARK.as_bytes()) { BYTE_ORDER_MARK } else { "" };
        let (path, saved) = (path.into(), text.clone());
        let mut settings =
            Self { agent, path, mark, text: String::new(), saved, value: Value::Null };
        settings.set(Some(text))?;
        Ok(settings)
    }

    /// Makes `words`, a command line of ours, the one such hook in the file.
    pub fn install(&mut self, words: &[String]) -> Result<()> {
        let line: Vec<_> = words.iter().map(|word| shell_quoted(word)).collect();
        let (event, hook) = (self.agent.event(), entry(self.agent, &line.join(" ")));
        let group = json!({"matcher": "*", "hooks": [hook]});
        if self.hooks(true).len() == 1 && self.groups().contains(&group) {
            return Ok(());
        }
        self.uninstall()?;
        let (path, key, value): (&[_], _, _) = match self.value.get("hooks").map(|it| it.get(event))
        {
            None => (&[], Some("hooks"), json!({event: [group]})),
            Some(None) => (&["hooks"], Some(event), json!([group])),
            Some(Some(_)) => (&["hooks", event], None, group),
        };
        self.set(splice::append(&self.text, path, key, &value))
    }

    /// Takes our hooks out, with each list and object that then has nothing left.
    pub fn uninstall(&mut self) -> Result<()> {
        let ours = self.hooks(true);
        if ours.is_empty() {
            return Ok(());
        }
        let path = |rest: &[&str]| {
            ["hooks", self.agent.event()].iter().chain(rest).map(|&it| it.into()).collect()
        };
        let (mut paths, mut emptied): (Vec<Vec<String>>, _) = (Vec::new(), 0);
        for of_group in ours.chunk_by(|one, next| one.0 == next.0) {
            let hooks = self.groups()[of_group[0].0]["hooks"].as_array().map_or(0, Vec::len);
            let group = of_group[0].0.to_string();
            if of_group.len() == hooks {
                emptied += 1;
                paths.push(path(&[&group]));
            } else {
                let each = of_group.iter().map(|(_, hook)| hook.to_string());
                paths.extend(each.map(|hook| path(&[&group, "hooks", &hook])));
            }
        }
        if emptied == self.groups().len() {
            let has_others = self.value["hooks"].as_object().is_some_and(|events| events.len() > 1);
            paths = vec![if has_others { path(&[]) } else { vec!["hooks".into()] }];
        }
        self.set(splice::remove(&self.text, &paths))
    }

    pub fn has_hook(&self) -> bool {
        !self.hooks(true).is_empty()
    }

    /// The setting by which the file itself switches every hook off, if it has one.
    pub fn switch(&self) -> Option<&'static str> {
        match self.agent {
            Agent::ClaudeCode if self.value["disableAllHooks"] == true => Some("disableAllHooks"),
            Agent::Gemini if self.value["hooksConfig"]["enabled"] == false => {
                Some("hooksConfig.enabled")
            }
            _ => None,
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_changed(&self) -> bool {
        self.text != self.saved
    }

    pub fn save(&self) -> Result<()> {
        if self.is_changed() {
            replace(&self.path, &[self.mark, &self.text].concat())
        } else {
            Ok(())
        }
    }

    fn set(&mut self, text: Option<String>) -> Result<()> {
        let text = text.ok_or_else(|| invalid(&self.path, &"it cannot be edited in place"))?;
        let value = json::parse(text.as_bytes()).map_err(|error| invalid(&self.path, &error))?;
        let hooks = value.get("hooks");
        let fault = match (hooks, hooks.and_then(|hooks| hooks.get(self.agent.event()))) {
            _ if !value.is_object() => "it is not a JSON object".into(),
            (Some(hooks), _) if !hooks.is_object() => "`hooks` is not an object".into(),
            (_, Some(groups)) if !groups.is_array() => {
                format!("`hooks.{}` is not an array", self.agent.event())
            }
            _ => {
                (self.text, self.value) = (text, value);
                return Ok(());
            }
        };
        Err(invalid(&self.path, &fault))
    }

    fn groups(&self) -> &[Value] {
        self.value["hooks"][self.agent.event()].as_array().map_or(&[], Vec::as_slice)
    }

    /// The index of each of our hooks, or of each other: of its group, and within that.
    fn hooks(&self, ours: bool) -> Vec<(usize, usize)> {
        let subcommand = format!(" hook {}", self.agent.name());
        let is_ours = |hook: &Value| {
            let command = hook["command"].as_str().unwrap_or_default();
            command
                .split_once(&subcommand)
                .is_some_and(|(program, _)| program.contains("ambitgate"))
        };
        let groups = self.groups().iter().enumerate();
        let each = groups.flat_map(|(group, it)| {
            let hooks = it["hooks"].as_array().into_iter().flatten().enumerate();
            hooks.filter(|(_, hook)| is_ours(hook) == ours).map(move |(hook, _)| (group, hook))
        });
        each.collect()
    }
}

/// Replaces a file in one step, through a link if it is one, and keeps its permissions.
fn replace(named: &Path, text: &str) -> Result<()> {
    let failed = |error| Error::unavailable("file_unwritable", error).about(files::shown(named));
    let path = resolve(named).map_err(failed)?;
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
    let permissions = fs::metadata(&path).map(|metadata| metadata.permissions()).ok();
    files::replace(&path, text.as_bytes())?;
    permissions.map_or(Ok(()), |kept| fs::set_permissions(&path, kept)).map_err(failed)
}

/// The entry that runs `line`, such that no failure of it lets a call through.
fn entry(agent: Agent, line: &str) -> Value {
    let waits = if agent.can_ask() { Duration::ZERO } else { APPROVAL_TIMEOUT };
    let seconds = (TIMEOUT + waits).as_secs() + 10;
    // These two run the call on status 2 as well, unless something is on standard error.
    let loud = format!("{line} || sh -c 'echo the call did not run >&2; exit 2'");
    match agent {
        // Versions without `onFailure` let the call through on any other status, such as 127.
        Agent::ClaudeCode => json!({
            "type": "command", "command": format!("{line} || exit 2"), "timeout": seconds,
            "onFailure": "block",
        }),
        Agent::Codex => json!({"type": "command", "command": loud, "timeout": seconds}),
        Agent::Gemini => json!({"type": "command", "command": loud, "timeout": seconds * 1000}),
    }
}

fn invalid(path: &Path, why: &dyn std::fmt::Display) -> Error {
    Error::invalid("settings_invalid", why)
        .about(files::shown(path))
        .help("nothing was changed; settings are plain JSON, with no comments or final commas")
}
