//! `hook install` and `hook uninstall`.

use std::env;
use std::path::{Path, PathBuf};

use ambitgate::lease::{GetStatus, Issue, Manifest};
use ambitgate::{Error, Result, files};
use ambitgate_hook::{Settings, keep_out_of_git};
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
    /// Name no lease: use that of the `ambitgate run` around Claude Code, and block without one
    #[arg(long, conflicts_with_all = ["lease", "manifest"])]
    in_run: bool,
}

#[derive(Args)]
pub(crate) struct SettingsArgs {
    /// Which of Claude Code's settings files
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
    /// .claude/settings.local.json: this project, for you alone
    Local,
    /// .claude/settings.json: this project, for all who share it
    Project,
    /// ~/.claude/settings.json: all your projects
    User,
}

impl Install {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let words = self.command_line(context)?;
        let (path, mut settings) = self.settings.open()?;
        settings.install(&words)?;
        if settings.disables_hooks() {
            return Err(Error::invalid(
                "settings_invalid",
                "`disableAllHooks` would switch it off",
            )
            .about(files::shown(&path))
            .help("remove that setting, then install again"));
        }
        if !self.settings.dry_run && self.settings.is_personal() {
            keep_out_of_git(&path)?;
        }
        let said = match settings.is_changed() {
            true => "installed the hook in",
            false => "the hook is already in",
        };
        self.settings.finish(context, &path, &settings, said)
    }

    /// Claude Code runs it from any directory and with its own environment, so it names all it
    /// needs. What would block every call is refused now.
    fn command_line(&self, context: &Context) -> Result<Vec<String>> {
        let mut words = vec![program()?, "hook".into(), "claude-code".into()];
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
                .help("set AMBITGATE_STORE where Claude Code starts, instead of --store"));
        } else if let Some(url) = &context.global.url {
            option("--url", url.clone());
        } else if !self.in_run && (context.global.home.is_some() || is_set("AMBITGATE_HOME")) {
            option("--home", text_of(context.home()?.path())?);
        }
        words.extend(renew.then(|| "--renew".into()));
        Ok(words)
    }
}

impl SettingsArgs {
    pub fn uninstall(self, context: &Context) -> Result<Exit> {
        let (path, mut settings) = self.open()?;
        settings.uninstall()?;
        let said = match settings.is_changed() {
            true => "removed the hook from",
            false => "the hook is not in",
        };
        self.finish(context, &path, &settings, said)
    }

    fn is_personal(&self) -> bool {
        self.settings.is_none() && matches!(self.scope, Scope::Local)
    }

    fn open(&self) -> Result<(PathBuf, Settings)> {
        let path = match (&self.settings, self.scope) {
            (Some(path), _) => path.clone(),
            (None, Scope::Local) => ".claude/settings.local.json".into(),
            (None, Scope::Project) => ".claude/settings.json".into(),
            (None, Scope::User) => {
                let named = env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty());
                let folder =
                    named.map(PathBuf::from).or(env::home_dir().map(|it| it.join(".claude")));
                let homeless =
                    || Error::invalid("usage", "HOME is not set").help("give --settings");
                folder.ok_or_else(homeless)?.join("settings.json")
            }
        };
        Settings::open(&path).map(|settings| (path, settings))
    }

    fn finish(
        &self,
        context: &Context,
        path: &Path,
        settings: &Settings,
        said: &str,
    ) -> Result<Exit> {
        if !self.dry_run {
            settings.save()?;
        }
        let changed = settings.is_changed() && !self.dry_run;
        let mut report = json!({"settings": text_of(path)?, "changed": changed});
        if self.dry_run {
            report["text"] = settings.text().into();
        }
        context.print(&report, |out| match self.dry_run {
            true => out.write_all(settings.text().as_bytes()),
            false => writeln!(out, "{said} {}", files::shown(path)),
        })?;
        Ok(Exit::OK)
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
