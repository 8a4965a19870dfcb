//! The `release` commands of those who rely on releases.

mod args;

use std::io::{self, Write};

use ambitgate::release::{Activate, ReleaseFiles, ReleaseRef, ShowRelease};
use ambitgate::{Error, ErrorKind, Result};
use ambitgate_core::text::Printable;
use clap::Subcommand;
use serde_json::json;

pub(crate) use self::args::{FolderArgs, PathArgs, ReleaseArgs, SigstoreArgs};
use crate::{Context, Exit};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Check a release's signature and manifest. Nothing is recorded
    #[command(after_help = "Example:\n  ambitgate release verify release --key docs.pub")]
    Verify {
        #[command(flatten)]
        release: FolderArgs,
    },
    /// Make a release the current one, in one step for every gate that shares the journal
    #[command(
        after_help = "Example:\n  ambitgate release activate release --key docs.pub --corpus handbook"
    )]
    Activate {
        #[command(flatten)]
        release: FolderArgs,
        /// The corpus that the release is for [default: default]
        #[arg(long, value_name = "NAME")]
        corpus: Option<String>,
        /// Go back to a release that has been superseded. It is recorded as a rollback
        #[arg(long)]
        rollback: bool,
    },
    /// Show the release that the gate would use now
    #[command(after_help = "Example:\n  ambitgate release show --corpus handbook")]
    Show {
        #[command(flatten)]
        release: ReleaseArgs,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Verify { release } => {
                let (manifest, signature) = release.paths.files();
                let (files, anchor) =
                    (ReleaseFiles::read(&manifest, &signature)?, release.anchor()?);
                let release = files.verify(&anchor, None).map_err(|error| match &*error.code {
                    "trust_invalid" => error,
                    _ => Error { kind: ErrorKind::Refused, ..error }
                        .about(crate::input::name(&manifest)),
                })?;
                let source_count = release.manifest().sources().len();
                let mut answer = json!(release.reference());
                answer["source_count"] = source_count.into();
                context.report(&answer, |out| {
                    describe(out, "verified", release.reference(), source_count)
                })
            }
            Self::Activate { release, corpus, rollback } => {
                let (manifest, signature) = release.paths.files();
                let activate = Activate::from_files(&manifest, &signature, release.anchor()?)?;
                context.answer(
                    &context.backend()?,
                    Activate { corpus, rollback, ..activate },
                    |now, out| {
                        let lead = format!("corpus `{}` now has", Printable(&now.corpus));
                        describe(out, &lead, &now.release, now.source_count)
                    },
                )
            }
            Self::Show { release } => {
                let show = ShowRelease { corpus: release.corpus.clone() };
                context.answer(&release.backend(context)?, show, |now, out| {
                    describe(
                        out,
                        &format!("corpus `{}` has", Printable(&now.corpus)),
                        &now.release,
                        now.source_count,
                    )?;
                    writeln!(out, "  expired    {}", now.expired_count)?;
                    now.next_expiry.iter().try_for_each(|next| writeln!(out, "  next due   {next}"))
                })
            }
        }
    }
}

fn describe(
    out: &mut dyn Write,
    lead: &str,
    release: &ReleaseRef,
    sources: usize,
) -> io::Result<()> {
    writeln!(out, "{lead} release {}", Printable(&release.release_id))?;
    writeln!(out, "  sources    {sources}")?;
    writeln!(out, "  edition    {}", release.manifest_sha256)?;
    writeln!(out, "  signed by  {}", release.trust)
}
