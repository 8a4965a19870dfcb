//! `journal verify`, `prove` and `check-proof`.

use std::path::{Path, PathBuf};

use ambitgate::api::Outcome;
use ambitgate::{Error, EvidenceId, Result, evidence, files};
use ambitgate_core::json::{self, JsonError};
use ambitgate_core::text::{Printable, counted};
use ambitgate_journal::{Checkpoint, LogVerifier, Receipt};
use clap::Args;
use serde_json::json;

use crate::{Context, Exit, input, output};

/// A receipt holds one record, which may be of the largest request.
const RECEIPT_BYTES: u64 = 16 * files::SMALL;

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate journal verify --checkpoint checkpoint.txt")]
pub(crate) struct Verify {
    /// An earlier checkpoint, which the journal must still extend
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// The journal's public key, or a file of them [default: the home's own]
    #[arg(long, value_name = "KEY")]
    log_key: Vec<String>,
}

impl Verify {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let checkpoint = self.checkpoint.as_deref().map(saved_checkpoint).transpose()?;
        let log_keys = log_keys(&self.log_key)?.iter().map(ToString::to_string).collect();
        let against = if checkpoint.is_some() { " against the checkpoint" } else { "" };
        context.answer(
            &context.reader()?,
            evidence::Verify { checkpoint, log_keys },
            |found, out| {
                found
                    .faults
                    .iter()
                    .try_for_each(|fault| writeln!(out, "fault: {}", Printable(fault)))?;
                match found.valid {
                    true => writeln!(out, "verified {}{against}", counted(found.records, "record")),
                    false => writeln!(out, "the journal does not hold"),
                }
            },
        )
    }
}

/// What `journal checkpoint` printed, with or without `--json`.
fn saved_checkpoint(path: &Path) -> Result<String> {
    let text = input::read_text(path)?;
    let signed = serde_json::from_str::<evidence::SignedCheckpoint>(&text);
    let note = signed.map_or(text, |signed| signed.checkpoint);
    note.parse::<Checkpoint>().map(|_| note).map_err(|error| {
        Error::invalid("checkpoint_invalid", error)
            .about(input::name(path))
            .help("give a file that holds what `journal checkpoint` printed")
    })
}

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate journal prove 7-1f2e3d4c5b6a7988 > receipt.json")]
pub(crate) struct Prove {
    /// The record, as an answer or `journal log` names it
    evidence_id: EvidenceId,
}

impl Prove {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let prove = evidence::Prove { evidence_id: self.evidence_id };
        context.answer(&context.reader()?, prove, |receipt, out| output::json_line(out, receipt))
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate journal check-proof receipt.json --log-key log.key")]
pub(crate) struct CheckProof {
    /// What `journal prove` printed
    file: PathBuf,
    /// The journal's public key, or a file of them
    #[arg(long, value_name = "KEY", required = true)]
    log_key: Vec<String>,
}

impl CheckProof {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let keys = log_keys(&self.log_key)?;
        let receipt = json::parse_saved(&input::read(&self.file, RECEIPT_BYTES)?);
        let receipt = receipt
            .and_then(|json| serde_json::from_value::<Receipt>(json).map_err(JsonError::from));
        let checked =
            receipt.map_err(|error| format!("not a receipt: {error}")).and_then(|receipt| {
                let each =
                    keys.iter().map(|key| receipt.check(key).map_err(|error| error.to_string()));
                each.reduce(Result::or).unwrap_or_else(|| Err("no key was given".into()))
            });
        let answer = match &checked {
            Ok(entry) => {
                let record = json::parse(entry.body().as_bytes()).ok();
                json!({"valid": true, "id": entry.id, "at": entry.at, "kind": entry.kind, "record": record})
            }
            Err(reason) => json!({"valid": false, "reason": reason}),
        };
        context.print(&answer, |out| match &checked {
            Ok(entry) => {
                writeln!(
                    out,
                    "the journal holds {} record {}, of {}",
                    Printable(&entry.kind),
                    entry.id,
                    entry.at
                )?;
                evidence::summary(entry)
                    .iter()
                    .try_for_each(|summary| writeln!(out, "  {}", Printable(summary)))
            }
            Err(reason) => {
                writeln!(out, "{} does not hold: {}", input::name(&self.file), Printable(reason))
            }
        })?;
        Ok(Outcome::from(checked.is_ok()).into())
    }
}

/// Each argument is a key itself, or a file with one on each line.
pub(super) fn log_keys(arguments: &[String]) -> Result<Vec<LogVerifier>> {
    let mut keys = Vec::new();
    for argument in arguments {
        if let Ok(key) = argument.trim().parse() {
            keys.push(key);
            continue;
        }
        let help = "give what `journal key` prints, or a file that holds it";
        let text = input::read_text(argument.as_ref()).map_err(|error| error.help(help))?;
        for word in text.split_whitespace() {
            let invalid =
                |error| Error::invalid("key_invalid", error).about(input::name(argument.as_ref()));
            keys.push(word.parse().map_err(|error| invalid(error).help(help))?);
        }
        if text.trim().is_empty() {
            return Err(
                Error::invalid("key_invalid", "is empty").about(input::name(argument.as_ref()))
            );
        }
    }
    Ok(keys)
}
