//! `journal replay`.

use std::path::{Path, PathBuf};

use ambitgate::api::Operation as _;
use ambitgate::evidence::{self, KeptContext, KeptInput};
use ambitgate::{Error, EvidenceId, Result};
use ambitgate_core::text::Printable;
use clap::Args;

use super::proof::log_keys;
use super::prune::{Reach, say_elsewhere};
use super::window::Window;
use crate::trust::SigstoreArgs;
use crate::{Context, Exit, input};

#[derive(Args)]
#[command(after_help = "\
Exit status: 0 all reproduced, 1 a mismatch, 3 something is incomplete.

Example:
  ambitgate journal replay --key docs.pub --since 30d")]
pub(crate) struct Replay {
    #[command(flatten)]
    window: Window,
    /// Only this decision
    #[arg(long, value_name = "EVIDENCE_ID", conflicts_with_all = ["since", "until"])]
    only: Option<EvidenceId>,
    /// Also check a kept prompt against its assembly record
    #[arg(long, num_args = 2, value_names = ["EVIDENCE_ID", "FILE"])]
    context: Vec<String>,
    /// Also match a check's or a request's kept input, as JSON, against the rules
    #[arg(long, num_args = 2, value_names = ["EVIDENCE_ID", "FILE"])]
    input: Vec<String>,
    /// A key that signs releases; repeat it for each [default: those used to activate, or in the environment]
    #[arg(long, value_name = "PUB")]
    key: Vec<PathBuf>,
    /// The journal's public key, or a file of them [default: the home's own]
    #[arg(long, value_name = "KEY")]
    log_key: Vec<String>,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    sigstore: SigstoreArgs,
}

impl Replay {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (since, until) = self.window.ends()?;
        let keyless = self.sigstore.with_key(None);
        // The signers that are pinned would be accepted without the proof that was asked for.
        let root_alone =
            keyless.trusted_root.is_some() && keyless.is_empty() && self.key.is_empty();
        let given = self.sigstore.signers(self.key);
        let given = given.chain(root_alone.then(|| keyless.clone().or_environment()));
        let trust = given.map(|trust| trust.load()).collect::<Result<_>>()?;

        let record = |id: &str| id.parse().map_err(|error| Error::invalid("usage", error));
        let kept_input = |[id, file]: &[String; 2]| {
            let file = Path::new(file);
            let invalid = |error| Error::invalid("file_invalid", error).about(input::name(file));
            let input = input::read_text(file)?.parse().map_err(invalid)?;
            Ok(KeptInput { evidence_id: record(id)?, input })
        };
        let inputs = self.input.as_chunks().0.iter().map(kept_input).collect::<Result<_>>()?;
        let kept = |[id, file]: &[String; 2]| {
            let context_sha256 = input::digest(Path::new(file))?;
            Ok(KeptContext { evidence_id: record(id)?, context_sha256 })
        };
        let contexts = self.context.as_chunks().0.iter().map(kept).collect::<Result<_>>()?;
        let log_keys = log_keys(&self.log_key)?.iter().map(ToString::to_string).collect();
        let replay = evidence::Replay {
            trust,
            since,
            until,
            evidence_id: self.only,
            contexts,
            inputs,
            log_keys,
        };

        let settings = ambitgate::release::ReleaseSettings { trust: keyless, ..Default::default() };
        let backend = match self.reach.reader(context)? {
            ambitgate::api::Backend::Embedded(engine) => {
                engine.with_release(settings.or_environment()).into()
            }
            remote => remote,
        };
        let report = backend.call(replay)?;
        if let Some(id) = self.only.filter(|_| report.replayed == 0) {
            return Err(Error::invalid("usage", format!("record {id} is not a decision"))
                .help("an assembly is replayed with the decision that it came from"));
        }
        context.print(&report, |out| {
            for problem in &report.problems {
                let what = if problem.mismatched { "mismatch" } else { "incomplete" };
                let id = problem.id.map(|id| format!(" {id}")).unwrap_or_default();
                writeln!(out, "{what}{id}: {}", Printable(&problem.reason))?;
            }
            if report.head_unchecked {
                writeln!(out, "the journal's signature is unchecked: give its key with --log-key")?;
            }
            say_elsewhere(report.elsewhere.as_ref(), out)?;
            let evidence::ReplayReport { replayed, mismatched, incomplete, .. } = &report;
            writeln!(out, "{replayed} replayed, {mismatched} mismatched, {incomplete} incomplete")
        })?;
        Ok(evidence::Replay::outcome(&report).into())
    }
}
