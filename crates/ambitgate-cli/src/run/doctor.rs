//! `doctor`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ambitgate::api::Outcome;
use ambitgate::lease::{self, Issue, LeaseId};
use ambitgate::{Engine, Result};
use ambitgate_core::text::Printable;
use ambitgate_run::{Catalogue, Diagnosis, Profiles, ReadMode, diagnose, read_mode};
use clap::Args;

use super::profile::empty_manifest;
use crate::{Context, Exit};

#[derive(Args)]
#[command(after_help = "\
With no manifest, profile or lease, it speaks of a lease that reads all of the current directory.

Examples:
  ambitgate doctor
  ambitgate doctor --profile claude --profile python")]
pub(crate) struct Doctor {
    /// Say how a lease for this manifest would read
    manifest: Option<PathBuf>,
    /// The same for this profile. It can be repeated
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<String>,
    /// The same for this lease
    #[arg(long, value_name = "ID", conflicts_with = "manifest")]
    lease: Option<LeaseId>,
}

impl Doctor {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut diagnosis = diagnose();
        if diagnosis.sandbox && ambitgate_client::supervisor::socket().is_none() {
            diagnosis.reads = match self.reads(context) {
                // The machine can be looked at from anywhere, such as a folder that is no workspace.
                Err(error) if self.is_bare() && error.code != "policy_invalid" => None,
                reads => Some(reads?),
            };
        }
        context.print(&diagnosis, |out| print(&diagnosis, out))?;
        Ok(Outcome::from(diagnosis.sandbox).into())
    }

    fn is_bare(&self) -> bool {
        self.manifest.is_none() && self.profiles.is_empty() && self.lease.is_none()
    }

    fn reads(&self, context: &Context) -> Result<ReadMode> {
        let (home, here) = (context.home()?, Path::new("."));
        let profiles = Profiles::resolve(&Catalogue::new(&home), &self.profiles, here)?;
        let grant = if let Some(lease_id) = self.lease {
            lease::grant(&context.engine()?, lease_id)?
        } else {
            let mut bare = empty_manifest("doctor")?;
            bare.allow.read_paths.extend("**".parse().ok().filter(|_| self.is_bare()));
            let mut issue = match &self.manifest {
                Some(path) => Issue::from_file(path)?,
                None => Issue::new(bare.to_json()),
            };
            profiles.add_to(&mut issue.manifest);
            // A home that has never been used is left so.
            let is_used = home.path().read_dir().is_ok_and(|mut it| it.next().is_some());
            let policy =
                is_used.then(|| context.engine().and_then(|it: Engine| lease::policy(&it)));
            let policy = policy.transpose()?.unwrap_or_default();
            Arc::new(lease::preview(&issue.in_workspace(here)?, policy, &home)?)
        };
        read_mode(&grant, &profiles.home()?)
    }
}

fn print(diagnosis: &Diagnosis, out: &mut dyn Write) -> io::Result<()> {
    if let (Some(kernel), Some(abi)) = (&diagnosis.kernel, diagnosis.landlock_abi) {
        writeln!(out, "Linux {}, Landlock ABI {abi}", Printable(kernel))?;
    }
    match &diagnosis.problem {
        None => writeln!(out, "the sandbox works, and enforces:")?,
        Some(problem) => writeln!(out, "no sandbox: {}", Printable(problem))?,
    }
    for line in &diagnosis.enforces {
        writeln!(out, "  {line}")?;
    }
    match &diagnosis.reads {
        Some(ReadMode::Direct) => writeln!(out, "reads: direct, the fastest way")?,
        Some(ReadMode::Directories { reason }) => {
            writeln!(out, "reads: the kernel opens directories, and the sandbox each file")?;
            writeln!(out, "  direct reads are faster, but {}", Printable(reason))?;
        }
        Some(ReadMode::Trapped { reason }) => {
            writeln!(out, "reads: the sandbox opens each directory and each file")?;
            writeln!(out, "  the kernel would be faster, but {}", Printable(reason))?;
        }
        None => {}
    }
    if diagnosis.limits_problem.is_some() {
        writeln!(out, "--memory and --max-processes are refused here:")?;
    }
    for line in diagnosis.remedy.iter().chain(&diagnosis.limits_problem).flat_map(|it| it.lines()) {
        writeln!(out, "  {}", Printable(line))?;
    }
    Ok(())
}
