//! Checkpoints, receipts and verification: what a third party needs.

use ambitgate_journal::{Elsewhere, LogVerifier, Receipt, Verification};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Operation, Outcome, Role};
use crate::evidence::explain;
use crate::{Engine, Error, EvidenceId, Result, keys};

/// Get a signed checkpoint. Kept elsewhere, it shows later that nothing was cut off or rewritten.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {}

/// The journal's size and root, signed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SignedCheckpoint {
    /// A C2SP signed note.
    pub checkpoint: String,
}

impl Operation for Checkpoint {
    const NAME: &'static str = "journal/checkpoint";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = SignedCheckpoint;

    fn run(self, engine: &Engine, _: &Caller) -> Result<SignedCheckpoint> {
        Ok(SignedCheckpoint { checkpoint: engine.journal().checkpoint()? })
    }
}

/// Get the public key that checks checkpoints and receipts.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Key {}

/// The journal's public keys.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LogKeys {
    /// A C2SP verifier key.
    pub key: String,
    /// The keys before it, which check what was issued in their time.
    pub retired: Vec<String>,
}

impl Operation for Key {
    const NAME: &'static str = "journal/key";
    const ROLES: &'static [Role] = &[Role::Auditor, Role::Retriever, Role::Holder];
    type Output = LogKeys;

    fn run(self, engine: &Engine, _: &Caller) -> Result<LogKeys> {
        let retired = engine.journal().retired_keys()?.iter().map(ToString::to_string).collect();
        Ok(LogKeys { key: keys::log_verifier(engine)?.to_string(), retired })
    }
}

/// Show which records have been pruned, and so are in no search or export. Null if none has.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowPruned {}

impl Operation for ShowPruned {
    const NAME: &'static str = "journal/pruned";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Option<Elsewhere>;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Option<Elsewhere>> {
        Ok(engine.journal().elsewhere()?)
    }
}

/// Get a receipt for one record, which anyone can check with the journal's public key alone.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prove {
    /// The record.
    pub evidence_id: EvidenceId,
}

impl Operation for Prove {
    const NAME: &'static str = "journal/prove";
    const ROLES: &'static [Role] = &[Role::Auditor, Role::Retriever, Role::Holder];
    type Output = Receipt;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Receipt> {
        explain::visible_entry(engine, self.evidence_id, caller)?;
        Ok(engine.journal().prove(self.evidence_id)?)
    }
}

/// Check every hash, the signed head, the derived tables and the search index.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Verify {
    /// An earlier checkpoint, which the journal must still extend.
    pub checkpoint: Option<String>,
    /// The public keys to check with, instead of the home's own.
    pub log_keys: Vec<String>,
}

impl Operation for Verify {
    const NAME: &'static str = "journal/verify";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Verification;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Verification> {
        let given = keys::parse_log_keys(&self.log_keys)?;
        if let Some(text) = &self.checkpoint {
            text.parse::<ambitgate_journal::Checkpoint>()
                .map_err(|error| Error::invalid("checkpoint_invalid", error))?;
        }
        let _turn = engine.turn_to_scan();
        let verify =
            |keys: &[LogVerifier]| Ok(engine.journal().verify(keys, self.checkpoint.as_deref())?);
        keys::with_log_keys(engine, &given, verify, |found| found.valid)
    }

    fn outcome(verification: &Verification) -> Outcome {
        verification.valid.into()
    }
}
