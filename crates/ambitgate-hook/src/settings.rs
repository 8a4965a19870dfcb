//! Claude Code's settings file, with the hook put in or taken out.

use std::fs;
use std::path::{Path, PathBuf};

use ambitgate::lease::resolve;
use ambitgate::{Error, Result, files};
use ambitgate_core::{json, text};
use serde_json::{Value, json};

use super::call::EVENT;
use super::{DEADLINE, splice};

const MAX_BYTES: u64 = 16 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A settings file, as text. Whatever is not the hook is kept byte for byte.
pub struct Settings {
    path: PathBuf,
    mark: &'static str,
    text: String,
    saved: String,
    value: Value,
}

impl Settings {
    /// A file that is absent or empty has no settings.
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = if path.exists() { files::read(path, MAX_BYTES)? } else { Vec::new() };
        let text = text::decode(&bytes).map_err(|error| invalid(path, &error))?;
        let text = if text.trim().is_empty() { "{}\n".into() } else { text.into_owned() };
        let mark = if bytes.starts_with(BYTE_ORDER_MARK.as_bytes()) { BYTE_ORDER_MARK } else { "" };
        let (path, saved) = (path.into(), text.clone());
        let mut settings = Self { path, mark, text: String::new(), saved, value: Value::Null };
        settings.set(Some(text))?;
        Ok(settings)
    }

    /// Makes `words`, a command line of ours, the one such hook in the file.
    pub fn install(&mut self, words: &[String]) -> Result<()> {
        let line: Vec<_> = words.iter().map(|word| shell_quoted(word)).collect();
        // Versions without `onFailure` let the call through on any other status, such as 127.
        let command = format!("{} || exit 2", line.join(" "));
        let timeout = DEADLINE.as_secs() + 10;
        let hook = json!({"type": "command", "command": command, "timeout": timeout, "onFailure": "block"});
        let group = json!({"matcher": "*", "hooks": [hook]});
        if self.ours().len() == 1 && self.groups().contains(&group) {
            return Ok(());
        }
        self.uninstall()?;
        let (path, key, value): (&[_], _, _) = match self.value.get("hooks").map(|it| it.get(EVENT))
        {
            None => (&[], Some("hooks"), json!({EVENT: [group]})),
            Some(None) => (&["hooks"], Some(EVENT), json!([group])),
            Some(Some(_)) => (&["hooks", EVENT], None, group),
        };
        self.set(splice::append(&self.text, path, key, &value))
    }

    /// Takes our hooks out, with each list and object that then has nothing left.
    pub fn uninstall(&mut self) -> Result<()> {
        let ours = self.ours();
        if ours.is_empty() {
            return Ok(());
        }
        let path =
            |rest: &[&str]| ["hooks", EVENT].iter().chain(rest).map(|&it| it.into()).collect();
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
        !self.ours().is_empty()
    }

    /// Whether the file itself switches every hook off.
    pub fn disables_hooks(&self) -> bool {
        self.value["disableAllHooks"] == true
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_changed(&self) -> bool {
        self.text != self.saved
    }

    /// Replaces the file in one step, through a link if it is one, and keeps its permissions.
    pub fn save(&self) -> Result<()> {
        if !self.is_changed() {
            return Ok(());
        }
        let failed =
            |error| Error::unavailable("file_unwritable", error).about(files::shown(&self.path));
        let path = resolve(&self.path).map_err(failed)?;
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
        let permissions = fs::metadata(&path).map(|metadata| metadata.permissions()).ok();
        files::replace(&path, [self.mark, &self.text].concat().as_bytes())?;
        permissions.map_or(Ok(()), |kept| fs::set_permissions(&path, kept)).map_err(failed)
    }

    fn set(&mut self, text: Option<String>) -> Result<()> {
        let text = text.ok_or_else(|| invalid(&self.path, &"it cannot be edited in place"))?;
        let value = json::parse(text.as_bytes()).map_err(|error| invalid(&self.path, &error))?;
        let hooks = value.get("hooks");
        let fault = match (hooks, hooks.and_then(|hooks| hooks.get(EVENT))) {
            _ if !value.is_object() => "it is not a JSON object",
            (Some(hooks), _) if !hooks.is_object() => "`hooks` is not an object",
            (_, Some(groups)) if !groups.is_array() => "`hooks.PreToolUse` is not an array",
            _ => {
                (self.text, self.value) = (text, value);
                return Ok(());
            }
        };
        Err(invalid(&self.path, &fault))
    }

    fn groups(&self) -> &[Value] {
        self.value["hooks"][EVENT].as_array().map_or(&[], Vec::as_slice)
    }

    /// The index of each of our hooks: of its group, and within that.
    fn ours(&self) -> Vec<(usize, usize)> {
        let is_ours = |hook: &Value| {
            let command = hook["command"].as_str().unwrap_or_default();
            command
                .split_once(" hook claude-code")
                .is_some_and(|(program, _)| program.contains("ambitgate"))
        };
        let groups = self.groups().iter().enumerate();
        let each = groups.flat_map(|(group, it)| {
            let hooks = it["hooks"].as_array().into_iter().flatten().enumerate();
            hooks.filter(|(_, hook)| is_ours(hook)).map(move |(hook, _)| (group, hook))
        });
        each.collect()
    }
}

fn shell_quoted(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c);
    match !word.is_empty() && word.chars().all(plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

fn invalid(path: &Path, why: &dyn std::fmt::Display) -> Error {
    Error::invalid("settings_invalid", why)
        .about(files::shown(path))
        .help("nothing was changed; settings are plain JSON, with no comments or final commas")
}
