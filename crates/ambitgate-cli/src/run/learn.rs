//! `learn`.

use std::fs;
use std::path::{Path, PathBuf};

use ambitgate::api::Backend;
use ambitgate::lease::{CredentialName, Issue, Manifest};
use ambitgate::{Error, Result, files};
use ambitgate_core::text::counted;
use ambitgate_run::{End, Job, Launcher, Outputs, learned_manifest, widest_manifest};
use clap::Args;

use super::profile::empty_manifest;
use super::{CommandArgs, summary, tell};
use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "\
Exit status: as for `run`.

Example:
  ambitgate learn --out test.json -- npm test
  ambitgate run test.json -- npm test")]
pub(crate) struct Learn {
    /// The manifest to write. One that is there already is kept as MANIFEST.bak
    #[arg(long, value_name = "MANIFEST")]
    out: PathBuf,
    /// Hold this credential of the root policy. It can be repeated
    #[arg(long = "credential", value_name = "NAME")]
    credentials: Vec<CredentialName>,
    #[command(flatten)]
    command: CommandArgs,
}

impl Learn {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let launcher = Launcher::new()?;
        let folder = self.folder()?;
        let backend = context.backend()?;
        let Backend::Embedded(engine) = &backend else {
            return Err(Error::refused(
                "learn_is_local",
                "`learn` needs the root policy and the journal",
            )
            .help("run it outside any sandbox, and without --url"));
        };
        let profiles = self.command.profiles(context)?;
        let job = self.command.job(&profiles, context)?;
        let Manifest { agent, intent, .. } = empty_manifest(&self.command.program())?;
        let mut credentials =
            self.command.credentials(&profiles, &*ambitgate::lease::policy(engine)?);
        credentials.extend(self.credentials.iter().map(|name| name.tool().clone()));
        let widest = widest_manifest(engine, agent.name, intent.purpose, &credentials)?;
        let lease_id = self.command.issue(&backend, Issue::new(widest.to_json()))?;
        let job = Job { completes: true, learns: true, ..job(lease_id) };
        let outputs = Outputs::find(self.command.workspace());
        let outcome = launcher.run(&backend, job, tell)?;

        let has_run = !matches!(outcome.end, End::Refused | End::NotFound | End::NotStarted(_));
        let manifest =
            has_run.then(|| learned_manifest(engine, &outcome, &outputs, tell)).transpose()?;
        if let Some(manifest) = &manifest {
            self.save(manifest, &folder)?;
        }
        summary::report(context, &outcome, &self.command.program(), manifest.as_ref())?;
        if let Some(Manifest { allow, .. }) = &manifest {
            let counts = [
                counted(allow.commands.len(), "command"),
                counted(allow.hosts.len(), "host"),
                counted(allow.read_paths.len(), "read path"),
                counted(allow.write_paths.len(), "write path"),
            ];
            tell(&format!("wrote {}: {}", files::shown(&self.out), counts.join(", ")));
            if outcome.status() != 0 {
                tell("the command failed, so the manifest may lack what it did not get to");
            }
        }
        Ok(Exit(outcome.status()))
    }

    /// Where the manifest goes. It is checked first, so that a long run is not wasted.
    fn folder(&self) -> Result<PathBuf> {
        let unusable = |reason: &dyn std::fmt::Display| {
            Error::invalid("output_invalid", reason).about(files::shown(&self.out))
        };
        if self.out.is_dir() {
            return Err(unusable(&"it is a directory"));
        }
        let parent = self.out.parent().filter(|parent| !parent.as_os_str().is_empty());
        parent.unwrap_or(Path::new(".")).canonicalize().map_err(|error| unusable(&error))
    }

    fn save(&self, manifest: &Manifest, folder: &Path) -> Result<()> {
        // The command could write here, and must not get this file written somewhere else.
        if self.folder()? != folder {
            let moved =
                Error::invalid("output_invalid", "its directory was replaced during the run");
            return Err(moved.about(files::shown(&self.out)));
        }
        let backup = self.out.with_added_extension("bak");
        if self.out.symlink_metadata().is_ok() {
            let failed =
                |error| Error::unavailable("output_failed", error).about(files::shown(&backup));
            fs::rename(&self.out, &backup).map_err(failed)?;
        }
        files::replace(&self.out, format!("{:#}\n", manifest.to_json()).as_bytes())
    }
}
