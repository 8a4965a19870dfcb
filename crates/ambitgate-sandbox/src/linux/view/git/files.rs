//! The files that git's settings name: ignore files, templates and hooks.
//!
//! Git passes over such a file in silence if it is absent, so each is made visible or spoken of.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use ambitgate_core::lease::{Access, Action, Denial, Reason, Verdict};
use ambitgate_core::text::quote;

use super::config::Setting;
use super::{Reader, SIGNING, is_granted};
use crate::linux::paths::{entries, is_program, is_within, read_link, resolve};
use crate::linux::view::{SECRET_DIRECTORIES, SECRET_FILES, is_reserved, is_system};

const HOOKS: &str = "core.hookspath";
const TEMPLATE: &str = "init.templatedir";

/// The other settings that name something for git to read.
const FILES: [&str; 13] = [
    "blame.ignorerevsfile",
    "commit.template",
    "core.attributesfile",
    "core.excludesfile",
    "diff.orderfile",
    "fsck.skiplist",
    "gpg.*.allowedsignersfile",
    "gpg.*.revocationfile",
    "http.*.sslcainfo",
    "http.*.sslcapath",
    "http.sslcainfo",
    "http.sslcapath",
    "mailmap.file",
];

/// These name a path that nothing inside has to read.
const UNREAD: [&str; 5] =
    ["maintenance.repo", "safe.directory", "scalar.repo", "url.*.insteadof", "user.signingkey"];

impl Reader<'_> {
    /// The files that git reads unless a setting names others, as one of `system` may.
    pub(super) fn default_files(&self, system: &[Setting]) -> Vec<Setting> {
        let named = std::env::var_os("XDG_CONFIG_HOME").filter(|path| !path.is_empty());
        let top = named.map(PathBuf::from).or_else(|| Some(self.home?.join(".config")));
        let defaults = [("excludesfile", "git/ignore"), ("attributesfile", "git/attributes")];
        let setting = |(name, file): (&str, &str)| {
            let file = Some(top.as_ref()?.join(file)).filter(|file| file.is_file())?;
            let mut setting =
                Setting { section: "core".into(), name: name.into(), ..Setting::default() };
            setting.set(file);
            Some(setting)
        };
        let is_unset = |default: &Setting| system.iter().all(|it| it.key() != default.key());
        defaults.into_iter().filter_map(setting).filter(is_unset).collect()
    }

    /// Makes what the setting names visible, if it names a file.
    pub(super) fn carry_path(&mut self, setting: &mut Setting) {
        let (key, named) = (setting.key(), setting.path(self.home));
        if !names_file(&key) {
            if setting.section == "safe" && named.is_absolute() {
                setting.set(&named);
            } else if named.is_absolute() && !UNREAD.contains(&key.as_str()) {
                self.say_if_out_of_sight(&key, &named);
            }
            return;
        }
        let Some(named) = self.path_in(setting) else { return };
        let path = self.workspace.join(&named);
        let is_directory = key == HOOKS || key == TEMPLATE || key.ends_with(".sslcapath");
        let is_usable = |real: &PathBuf| if is_directory { real.is_dir() } else { real.is_file() };
        let Some(real) = path.canonicalize().ok().filter(is_usable) else { return };
        if named.is_absolute() {
            setting.set(&real);
        }
        if key == HOOKS {
            return self.carry_hooks(&path, &real);
        }
        if self.show(&key, &path).is_some() && key == TEMPLATE && !self.grant.runs_any_code() {
            for hook in hooks_in(&real.join("hooks")) {
                self.say(format!(
                    "git's template has the hook {}, whose copy in a new repository runs only \
                     from a path in sandbox.executable",
                    shown(&hook)
                ));
            }
        }
    }

    /// A repository's settings hold by themselves. An agent may have written them, so they make
    /// nothing visible.
    pub(super) fn check_repository(&mut self, local: &[Setting]) {
        let git = self.repository.clone().unwrap_or_else(|| self.workspace.join(".git"));
        let mut hooks = git.join("hooks");
        for setting in local {
            let key = setting.key();
            let base = match key.as_str() {
                "include.path" | "includeif.*.path" => &setting.directory,
                _ if names_file(&key) => self.workspace,
                _ => {
                    if SIGNING.contains(&key.as_str()) {
                        self.note_signing(setting, true);
                    }
                    continue;
                }
            };
            let path = base.join(setting.path(self.home));
            if setting.text().starts_with('~') && path.exists() {
                self.cannot_hold(&key, &path, "`~` is another directory inside");
            } else if !self.say_if_out_of_sight(&key, &path) && key == HOOKS {
                hooks = path;
            }
        }
        for hook in hooks_in(&hooks) {
            self.say_if_out_of_sight("hook", &hook);
        }
    }

    /// The path that a setting names, unless only git could expand it.
    pub(super) fn path_in(&mut self, setting: &Setting) -> Option<PathBuf> {
        let path = setting.path(self.home);
        let spelled = path.as_os_str().as_encoded_bytes();
        if spelled.starts_with(b"~") || spelled.starts_with(b"%(") {
            self.cannot_hold(&setting.key(), &path, "write it as an absolute path, or with `~/`");
            return None;
        }
        (!spelled.is_empty()).then_some(path)
    }

    fn carry_hooks(&mut self, path: &Path, real: &Path) {
        // A link in the workspace is judged anew for each hook.
        let hooks = hooks_in(if is_within(path, self.workspace) { path } else { real });
        // Hooks often keep their parts beside them. Programs on the `PATH` are no such parts.
        let is_own = !hooks.is_empty() && !self.is_too_wide(real) && !self.search.has(real);
        if is_own && !is_within(real, self.workspace) {
            let Some(directory) = self.show(HOOKS, path) else { return };
            self.settings.hooks.push(directory);
        }
        for hook in hooks {
            let Some(program) = self.show("hook", &hook) else { continue };
            let is_installed = program.parent().is_some_and(|parent| self.search.has(parent));
            let is_command = is_installed && program != hook;
            let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let needed = interpreter(&program).into_iter().chain(is_command.then_some(name));
            for command in needed.filter(|command| !is_granted(self.grant, command)) {
                let reason = format!("it needs {} in allow.commands", quote(&command));
                self.hook_fails(&hook, reason);
            }
            if is_within(&program, self.workspace) {
                let action = Action::command(&program.to_string_lossy());
                if let Verdict::Deny(denial) = self.grant.decide(&action) {
                    self.hook_fails(&hook, denial);
                }
            } else if !is_command {
                self.settings.hooks.push(program);
            }
        }
    }

    /// Makes a path of the user's visible, and returns where it leads. A denied one is visible too,
    /// so that git fails on it.
    fn show(&mut self, key: &str, path: &Path) -> Option<PathBuf> {
        let (mut links, mut is_the_agent_s) = (Vec::new(), false);
        let real = resolve(path, |step, _| {
            let Some(target) = read_link(step)? else { return Ok(None) };
            match is_within(step, self.workspace) {
                true => is_the_agent_s = true,
                false => links.push((step.to_owned(), target.clone())),
            }
            Ok(Some(target))
        });
        let real = real.ok()?;
        if !is_within(&real, self.workspace) {
            if is_the_agent_s {
                self.cannot_hold(key, path, "a link in the workspace leads to it");
                return None;
            }
            if self.is_too_wide(&real) {
                self.cannot_hold(key, path, "it holds too much else to be made visible");
                return None;
            }
            self.settings.shown.push(real.clone());
        }
        self.settings.links.append(&mut links);
        if let Err(denial) = self.check_readable(&real) {
            self.cannot_hold(key, path, denial);
        }
        Some(real)
    }

    fn check_readable(&self, real: &Path) -> Result<(), Denial> {
        let is_secret = |home: &Path| {
            SECRET_DIRECTORIES
                .iter()
                .chain(&SECRET_FILES)
                .any(|name| is_within(real, &home.join(name)))
        };
        if is_within(real, self.workspace) && real.is_file() {
            self.grant.check_path(Access::Read, real)?;
        }
        self.grant.check_path_not_denied(real)?;
        if self.home.is_some_and(is_secret) { Err(Reason::PathProtected.into()) } else { Ok(()) }
    }

    fn is_too_wide(&self, real: &Path) -> bool {
        let holds = |path: &Path| is_within(path, real);
        is_reserved(real) || holds(self.workspace) || self.home.is_some_and(holds)
    }

    fn say_if_out_of_sight(&mut self, key: &str, path: &Path) -> bool {
        let Ok(real) = path.canonicalize() else { return false };
        let holds = |top: &Path| is_within(&real, top);
        let is_absent = !(is_system(&real)
            || [self.workspace, Path::new("/dev")].into_iter().any(holds)
            || self.settings.shown.iter().chain(&self.repository).any(|top| holds(top)));
        if is_absent {
            self.cannot_hold(key, path, "it is outside the workspace");
        }
        is_absent
    }

    fn cannot_hold(&mut self, key: &str, path: &Path, reason: impl std::fmt::Display) {
        self.say(format!("git's {key} {} does not hold inside: {reason}", shown(path)));
    }

    fn hook_fails(&mut self, hook: &Path, reason: impl std::fmt::Display) {
        self.say(format!("git fails where it runs the hook {}: {reason}", shown(hook)));
    }
}

fn names_file(key: &str) -> bool {
    key == HOOKS || key == TEMPLATE || FILES.contains(&key)
}

/// The programs in a directory that have a name from githooks(5), in order.
fn hooks_in(directory: &Path) -> Vec<PathBuf> {
    const BEGINNINGS: [&str; 11] = [
        "applypatch-msg",
        "commit-msg",
        "p4-",
        "post-",
        "pre-",
        "prepare-commit-msg",
        "proc-receive",
        "push-to-checkout",
        "reference-transaction",
        "sendemail-validate",
        "update",
    ];
    let is_named = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let begins = |beginning: &&str| match beginning.ends_with('-') {
            true => name.starts_with(*beginning),
            false => name == *beginning,
        };
        !name.contains('.') && BEGINNINGS.iter().any(begins)
    };
    let mut hooks = Vec::from_iter(entries(directory).filter(is_named).filter(|it| is_program(it)));
    hooks.sort();
    hooks
}

/// The command that runs a script. Git gives one without a `#!` line to `sh`.
fn interpreter(program: &Path) -> Option<String> {
    let mut line = Vec::new();
    BufReader::new(File::open(program).ok()?.take(256)).read_until(b'\n', &mut line).ok()?;
    let Some(line) = line.strip_prefix(b"#!") else {
        return (!line.starts_with(b"\x7fELF")).then(|| "sh".into());
    };
    let line = String::from_utf8_lossy(line);
    let mut names = line.split_whitespace().filter_map(|word| word.rsplit('/').next());
    names.find(|name| *name != "env" && !name.starts_with('-')).map(String::from)
}

/// In full, since the end of a path says the most.
fn shown(path: &Path) -> String {
    format!("`{}`", path.display())
}
