//! Operations that read and record nothing.

use std::sync::Arc;

use ambitgate_core::lease::{Validation, Validator, narrow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::{Caller, Operation, Outcome, Role};
use crate::lease::issue::links::with_links;
use crate::lease::issue::ruling::{self, Refusals};
use crate::lease::issue::strict;
use crate::lease::paths::place;
use crate::lease::{Finding, Grant, Issue, Manifest, Policy, Shape};
use crate::{Engine, Error, Home, Result};

const ANYONE: &[Role] = &[Role::Retriever, Role::Approver, Role::Auditor, Role::Holder];

/// Narrow one manifest against another, as issuing would. Nothing is recorded.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Narrow {
    /// The manifest that asks.
    #[serde(deserialize_with = "strict")]
    pub declared: Value,
    /// A granted manifest whose budget is what remains, or a lease.
    #[serde(deserialize_with = "strict")]
    pub parent: Value,
}

/// The answer to [`Narrow`].
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Narrowed {
    /// It could be issued.
    Granted {
        /// What the parent holds of it.
        granted: Box<Manifest>,
    },
    /// It could not be issued.
    Refused {
        /// The contract's codes.
        refusals: Vec<String>,
        /// Where the declaration breaks its schema.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        errors: Vec<Finding>,
        /// The same in words.
        #[serde(skip)]
        reason: String,
    },
}

impl Narrow {
    /// The answer, which needs no engine.
    pub fn answer(&self) -> Result<Narrowed> {
        let is_lease = self.parent.get("allow").is_none();
        let parent = self.parent.get("manifest").filter(|_| is_lease).unwrap_or(&self.parent);
        let parent = Manifest::from_json(parent).map_err(|findings| {
            let first = findings.first().map(Finding::to_string).unwrap_or_default();
            Error::invalid("manifest_invalid", first).about("the parent")
        })?;
        let declared = ruling::declared(&self.declared);
        let granted = declared.and_then(|declared| {
            narrow(&declared, &parent).map_err(|refusals| Refusals { refusals, findings: vec![] })
        });
        Ok(match granted {
            Ok(granted) => Narrowed::Granted { granted: granted.into() },
            Err(refusals) => Narrowed::Refused {
                refusals: refusals.codes(),
                reason: refusals.explanation(),
                errors: refusals.findings,
            },
        })
    }
}

impl Operation for Narrow {
    const NAME: &'static str = "lease/narrow";
    const ROLES: &'static [Role] = ANYONE;
    type Output = Narrowed;

    fn run(self, _: &Engine, _: &Caller) -> Result<Narrowed> {
        self.answer()
    }

    fn outcome(narrowed: &Narrowed) -> Outcome {
        matches!(narrowed, Narrowed::Granted { .. }).into()
    }
}

/// What a root lease would hold if it were issued under `policy` in this home. Nothing is recorded.
pub fn preview(issue: &Issue, policy: Arc<Policy>, home: &Home) -> Result<Grant> {
    let parent = policy.as_parent();
    let granted = ruling::declared(&issue.manifest).and_then(|declared| {
        narrow(&declared, &parent).map_err(|refusals| Refusals { refusals, findings: vec![] })
    });
    let granted = granted.map_err(|it| Error::refused("lease_refused", it.explanation()))?;
    let place = place(issue.workspace.as_deref(), issue.user_home.as_deref(), Some(home.path()))?;
    let place = with_links(place, &granted, &policy);
    Ok(Grant::new(granted, policy, place))
}

/// Check one document against its schema and rules L1 and L2.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Validate {
    /// A manifest, a lease, a record or a plugin's file.
    #[serde(deserialize_with = "strict")]
    pub document: Value,
    /// Detected if it is not given.
    #[serde(default)]
    pub shape: Option<Shape>,
}

/// The answer to [`Validate`].
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Validated {
    /// Whether there are no errors.
    pub valid: bool,
    /// Each fault, with its place in the document.
    pub errors: Vec<Finding>,
    /// Parts of a manifest that are valid but do nothing. The issuer refuses some of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Finding>,
}

impl Operation for Validate {
    const NAME: &'static str = "validate";
    const ROLES: &'static [Role] = ANYONE;
    type Output = Validated;

    fn run(self, _: &Engine, _: &Caller) -> Result<Validated> {
        let Validation { findings: errors, warnings, .. } =
            Validator::new(self.shape, None).validate(&self.document.to_string());
        Ok(Validated { valid: errors.is_empty(), errors, warnings })
    }

    fn outcome(validated: &Validated) -> Outcome {
        validated.valid.into()
    }
}
