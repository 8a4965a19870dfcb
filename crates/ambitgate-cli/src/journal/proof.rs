//! `journal verify`, `prove` and `check-proof`.

use std::path::{Path, PathBuf};

use ambitgate::api::Outcome;
use ambitgate::{Error, EvidenceId, Result, evidence, files};
use ambitgate_core::json::{self, JsonError};
use ambitgate_core::text::{Printable, counted};
use ambitgate_journal::{Checkpoint, LogVerifier, Receipt};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::prune::{Reach, say_elsewhere};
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
    #[command(flatten)]
    reach: Reach,
}

impl Verify {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let checkpoint = self.checkpoint.as_deref().map(saved_checkpoint).transpose()?;
        let log_keys = log_keys(&self.log_key)?.iter().map(ToString::to_string).collect();
        let against = if checkpoint.is_some() { " against the checkpoint" } else { "" };
        context.answer(
            &self.reach.reader(context)?,
            evidence::Verify { checkpoint, log_keys },
            |found, out| {
                found
                    .faults
                    .iter()
                    .try_for_each(|fault| writeln!(out, "fault: {}", Printable(fault)))?;
                say_elsewhere(found.elsewhere.as_ref(), out)?;
                let pruned = found.elsewhere.as_ref().map_or(0, |it| it.records);
                let records = counted(found.records.saturating_sub(pruned), "record");
                match (found.valid, pruned) {
                    (true, 0) => writeln!(out, "verified {records}{against}"),
                    (true, _) => {
                        writeln!(out, "verified {records} and the hashes of {pruned} more{against}")
                    }
                    (false, _) => writeln!(out, "the journal does not hold"),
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
#[command(after_help = "\
Examples:
  ambitgate journal prove 7-1f2e3d4c5b6a7988 > receipt.json
  ambitgate journal prove 7-1f2e3d4c5b6a7988 --format tlog-proof > receipt.tlog-proof")]
pub(crate) struct Prove {
    /// The record, as an answer or `journal log` names it
    evidence_id: EvidenceId,
    /// How to write the receipt
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    reach: Reach,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Json,
    /// C2SP's, which other programs can check
    TlogProof,
}

impl Prove {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let prove = evidence::Prove { evidence_id: self.evidence_id };
        let receipt = self.reach.reader(context)?.call(prove)?;
        match self.format {
            Format::Json => context.print(&receipt, |out| output::json_line(out, &receipt))?,
            Format::TlogProof => {
                let text = receipt.to_tlog_proof();
                context
                    .print(&json!({"tlog_proof": text}), |out| out.write_all(text.as_bytes()))?;
            }
        }
        Ok(Exit::OK)
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate journal check-proof receipt.json --log-key log.key")]
pub(crate) struct CheckProof {
    /// What `journal prove` printed, in either format
    file: PathBuf,
    /// The journal's public key, or a file of them
    #[arg(long, value_name = "KEY", required = true)]
    log_key: Vec<String>,
}

impl CheckProof {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let keys = log_keys(&self.log_key)?;
        let checked = saved_receipt(&input::read(&self.file, RECEIPT_BYTES)?).and_then(|receipt| {
            let each = keys.iter().map(|key| receipt.check(key).map_err(|error| error.to_string()));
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

/// What `journal prove` printed, in either format, with or without `--json`.
fn saved_receipt(bytes: &[u8]) -> Result<Receipt, String> {
    let json = json::parse_saved(bytes);
    let text = match &json {
        Ok(json) => json["tlog_proof"].as_str().map(Into::into),
        Err(_) => ambitgate_core::text::decode(bytes).ok(),
    };
    if let Some(proof) = text.and_then(|text| Receipt::from_tlog_proof(&text)) {
        return proof.map_err(|error| error.to_string());
    }
    let receipt = json.and_then(|json| serde_json::from_value(json).map_err(JsonError::from));
    receipt.map_err(|error| format!("not a receipt: {error}"))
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
