//! `hook install` and `hook uninstall`.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ambitgate::lease::{GetStatus, Issue, Manifest};
use ambitgate::{Error, Result, files};
use ambitgate_hook::{Agent, CodexTrust, Settings, keep_out_of_git};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::{LeaseArgs, absolute};
use crate::{Context, Exit};

#[derive(Args)]
pub(crate) struct Install {
    #[command(flatten)]
    lease: LeaseArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    /// Use the lease of the `ambitgate run` around the agent. Outside a run, block every call
    #[arg(long, conflicts_with_all = ["lease", "manifest"])]
    in_run: bool,
}

#[derive(Args)]
pub(crate) struct SettingsArgs {
    /// The agent whose calls are to be judged
    #[arg(long, value_name = "NAME", default_value = "claude-code")]
    agent: Agent,
    /// Which of its settings files
    #[arg(long, default_value = "local")]
    scope: Scope,
    /// This file instead
    #[arg(long, value_name = "FILE", conflicts_with = "scope")]
    settings: Option<PathBuf>,
    /// Print the file as it would be, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scope {
    /// This project, for you alone
    Local,
    /// This project, for all who share it
    Project,
    /// All your projects
    User,
}

impl Install {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (words, agent) = (self.command_line(context)?, self.settings.agent);
        let is_user =
            self.settings.settings.is_none() && matches!(self.settings.scope, Scope::User);
        // Codex keeps its trust in a hook among the user's settings too.
        if self.in_run && (is_user || agent == Agent::Codex) {
            let profile = agent.name().trim_end_matches("-code");
            let why = "a sandbox has a private `~`, where this hook would not be found";
            return Err(Error::invalid("usage", why)
                .help(format!("`ambitgate run --profile {profile}` installs the hook itself")));
        }
        let mut files = self.settings.open()?;
        files.settings.install(&words)?;
        if let Some(switch) = files.settings.switch() {
            let why = format!("`{switch}` would switch it off");
            return Err(Error::invalid("settings_invalid", why)
                .about(files::shown(&files.path))
                .help("remove that setting, then install again"));
        }
        if let Some(trust) = &files.trust {
            let project =
                (!is_user && self.settings.settings.is_none()).then(|| absolute(".".as_ref()));
            trust.require_hooks(project.transpose()?.as_deref())?;
        }
        if !self.settings.dry_run && self.settings.is_personal() {
            keep_out_of_git(&files.path)?;
        }
        self.settings.finish(context, files, ["the hook is already in", "installed the hook in"])
    }

    /// The agent runs it from any directory and with its own environment, so it names all it
    /// needs. What would block every call is refused now.
    fn command_line(&self, context: &Context) -> Result<Vec<String>> {
        let mut words = vec![program()?, "hook".into(), self.settings.agent.name().into()];
        let mut option = |name: &str, value: String| words.extend([name.into(), value]);
        let LeaseArgs { lease, manifest, workspace, renew } = &self.lease;
        if let Some(lease_id) = *lease {
            if let Some(ended) =
                context.backend()?.call(GetStatus { lease_id })?.status.denial_reason()
            {
                return Err(Error::refused("lease_ended", ended.explanation()));
            }
            option("--lease", lease_id.to_string());
        } else if let Some(file) = manifest {
            if let Err(findings) = Manifest::from_json(&Issue::from_file(file)?.manifest) {
                let first = findings.first().map(ToString::to_string).unwrap_or_default();
                let error = Error::invalid("manifest_invalid", first).about(files::shown(file));
                return Err(error.help("`ambitgate validate` lists every fault"));
            }
            option("--manifest", text_of(file)?);
        } else if !self.in_run {
            return Err(super::no_lease());
        }
        if let Some(workspace) = workspace {
            option("--workspace", text_of(workspace)?);
        }
        if let Some(file) = &self.settings.settings {
            option("--settings", text_of(file)?);
        }
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        if context.global.store.is_some() {
            return Err(Error::invalid("usage", "a store's URL may hold a password")
                .help("set AMBITGATE_STORE where the agent starts, instead of --store"));
        } else if let Some(url) = &context.global.url {
            option("--url", url.clone());
        } else if !self.in_run && (context.global.home.is_some() || is_set("AMBITGATE_HOME")) {
            option("--home", text_of(context.home()?.path())?);
        }
        words.extend(renew.then(|| "--renew".into()));
        Ok(words)
    }
}

/// The files that are to change.
struct Files {
    path: PathBuf,
    before: Settings,
    settings: Settings,
    trust: Option<CodexTrust>,
}

impl SettingsArgs {
    pub fn uninstall(self, context: &Context) -> Result<Exit> {
        let mut files = self.open()?;
        files.settings.uninstall()?;
        let exit = self.finish(context, files, ["the hook is not in", "removed the hook from"])?;
        for scope in Scope::value_variants().iter().filter(|_| !self.dry_run) {
            let other = Self { scope: *scope, settings: None, ..self }.open();
            if let (Ok(Files { path, settings, .. }), Some(name)) =
                (other, scope.to_possible_value())
                && settings.has_hook()
            {
                let (path, name) = (files::shown(&path), name.get_name());
                let _ = writeln!(
                    io::stderr(),
                    "the hook is still in {path}; `--scope {name}` removes that"
                );
            }
        }
        Ok(exit)
    }

    fn is_personal(&self) -> bool {
        self.settings.is_none() && matches!(self.scope, Scope::Local)
    }

    fn open(&self) -> Result<Files> {
        let agent = self.agent;
        let homeless = || Error::invalid("usage", "HOME is not set").help("give --settings");
        let path = match (&self.settings, self.scope) {
            (Some(path), _) => path.clone(),
            (None, Scope::User) => agent.user_settings().ok_or_else(homeless)?,
            (None, _) => agent.project_settings(self.is_personal()).into(),
        };
        let settings = Settings::open(agent, &path)?;
        let trust = (agent == Agent::Codex).then(CodexTrust::open).transpose()?;
        Ok(Files { path, before: settings.clone(), settings, trust })
    }

    /// `said` is for a file that stays as it was, and for one that changes.
    fn finish(&self, context: &Context, files: Files, said: [&str; 2]) -> Result<Exit> {
        let Files { path, before, settings, mut trust } = files;
        trust.iter_mut().try_for_each(|trust| trust.follow(&before, &settings))?;
        let differs = settings.is_changed() || trust.as_ref().is_some_and(CodexTrust::is_changed);
        if !self.dry_run {
            trust.iter().try_for_each(CodexTrust::save)?;
            settings.save()?;
        }
        let (path, said, changed) = (&path, said[usize::from(differs)], differs && !self.dry_run);
        let mut report = json!({"settings": text_of(path)?, "changed": changed});
        if self.dry_run {
            report["text"] = settings.text().into();
        }
        context.report(&report, |out| match self.dry_run {
            true => out.write_all(settings.text().as_bytes()),
            false => writeln!(out, "{said} {}", files::shown(path)),
        })
    }
}

/// This program. When that is an interpreter which has loaded ours, the command on the `PATH`.
fn program() -> Result<String> {
    let is_ours = |path: &PathBuf| path.file_stem().is_some_and(|stem| stem == "ambitgate");
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = || env::split_paths(&path).map(|it| it.join("ambitgate")).find(|it| it.is_file());
    let found = env::current_exe().ok().filter(is_ours).or_else(on_path);
    found.map_or(Ok("ambitgate".into()), |path| text_of(&path))
}

fn text_of(path: &Path) -> Result<String> {
    let not_text = |_| Error::invalid("usage", "the name is not UTF-8").about(files::shown(path));
    absolute(path)?.into_os_string().into_string().map_err(not_text)
}
