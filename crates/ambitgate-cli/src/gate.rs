//! `gate` and `assemble`.

use std::io::{self, Write};
use std::path::PathBuf;

use ambitgate::api::Outcome;
use ambitgate::context::limits;
use ambitgate::gate::{Abandon, Assemble, Decision, GateRequest};
use ambitgate::{EvidenceId, Result};
use ambitgate_core::json::JsonError;
use ambitgate_core::text::Printable;
use clap::Args;

use crate::trust::ReleaseArgs;
use crate::{Context, Exit, input};

#[derive(Args)]
#[command(after_help = "\
Exit status: 0 PASS, 1 FAIL, 2 ERROR, 3 INSUFFICIENT_DATA.

Example:
  ambitgate gate candidates.json --manifest release/manifest.json --key docs.pub")]
pub(crate) struct Gate {
    /// A JSON array of every retrieved chunk, or {"request_id", "candidates", "texts"}; - for standard input
    candidates: PathBuf,
    /// Your own name for the request
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// The lease whose timeline the decision belongs to
    #[arg(long, value_name = "ID")]
    lease: Option<String>,
    #[command(flatten)]
    release: ReleaseArgs,
}

impl Gate {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let json = input::read(&self.candidates, limits::REQUEST_BYTES);
        let was_read = json.is_ok();
        let mut request = match json {
            Ok(json) => GateRequest::parse(&json),
            Err(error) => Err(JsonError::at("", error)).into(),
        };
        request.request_id = self.request_id.or(request.request_id);
        request.lease_id = self.lease.or(request.lease_id);
        request.corpus = self.release.corpus.clone().or(request.corpus);
        // The command line's own release is not one that a data file can talk it out of.
        if self.release.settings().manifest.is_some()
            && context.remote().is_ok_and(|it| it.is_none())
        {
            request.corpus = None;
        }
        let mut decision = match self.release.backend(context) {
            Ok(backend) => backend.decide(request),
            Err(error) => Decision::unrecorded(request.id().into(), error),
        };
        let file = input::name(&self.candidates);
        if let Decision::Error(fault) = &mut decision
            && fault.code == "candidate_invalid"
        {
            // A file that could not be read is named already, and its format is beside the point.
            match was_read {
                true => fault.reason = format!("{file}: {}", fault.reason),
                false => fault.help = None,
            }
        }
        context.print(&decision, |out| show(&decision, out))?;
        Ok(Outcome::from(decision.status()).into())
    }
}

fn show(decision: &Decision, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", Printable(&decision.to_string()))?;
    match decision {
        Decision::Pass(judgement) if judgement.evidence.screened_count > 0 => {
            writeln!(out, "  {} screened out", judgement.evidence.screened_count)?;
        }
        Decision::Pass(_) => {}
        Decision::Fail(judgement) => {
            for source in &judgement.evidence.denied_sources {
                writeln!(out, "  {}", Printable(&source.to_string()))?;
                writeln!(out, "    {}", Printable(&source.remedy))?;
            }
            writeln!(
                out,
                "  help: use none of the chunks; `ambitgate explain {}` lists each one",
                judgement.evidence.id
            )?;
        }
        Decision::InsufficientData(fault) | Decision::Error(fault) => {
            fault.help.iter().try_for_each(|help| writeln!(out, "  help: {}", Printable(help)))?;
        }
    }
    decision.evidence().iter().try_for_each(|evidence| writeln!(out, "evidence {}", evidence.id))
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  ambitgate assemble 7-1f2e3d4c5b6a7988 prompt.txt --chunk leave.md#0 --chunk leave.md#1
  ambitgate assemble 7-1f2e3d4c5b6a7988 --abandon 'the user went away'")]
pub(crate) struct AssembleArgs {
    /// The PASS
    evidence_id: EvidenceId,
    /// Exactly what is sent to the model. Only its digest is kept
    #[arg(required_unless_present = "abandon")]
    context_file: Option<PathBuf>,
    /// A chunk in the prompt. Repeat it, in prompt order
    #[arg(long = "chunk", value_name = "ID", num_args = 1, required_unless_present_any = ["abandon", "no_chunks"])]
    chunks: Vec<String>,
    /// The prompt has none of the chunks
    #[arg(long, conflicts_with = "chunks")]
    no_chunks: bool,
    /// Record that the chunks will not be used
    #[arg(long, value_name = "REASON", conflicts_with_all = ["context_file", "chunks", "no_chunks"])]
    abandon: Option<String>,
}

impl AssembleArgs {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Self { evidence_id, chunks: chunk_ids, .. } = self;
        let backend = context.backend()?;
        let Some(file) = self.context_file else {
            let abandon = Abandon { evidence_id, reason: self.abandon.unwrap_or_default() };
            return context.answer(&backend, abandon, |done, out| {
                writeln!(out, "abandoned {evidence_id}\nevidence {}", done.evidence.id)
            });
        };
        let assemble = Assemble::new(evidence_id, chunk_ids, input::digest(&file)?);
        context.answer(&backend, assemble, |assembly, out| {
            match &assembly.refusal {
                None => writeln!(
                    out,
                    "recorded the prompt, whose SHA-256 is {}",
                    assembly.context_sha256
                )?,
                Some(refusal) => {
                    writeln!(out, "refused: {} [{}]", Printable(&refusal.reason), refusal.code)?;
                    refusal
                        .help
                        .iter()
                        .try_for_each(|help| writeln!(out, "  help: {}", Printable(help)))?;
                }
            }
            writeln!(out, "evidence {}", assembly.evidence.id)
        })
    }
}
