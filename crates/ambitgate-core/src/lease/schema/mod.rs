//! The contract's five kinds of document.
//!
//! Each is described once, as a [`Form`]. Its JSON Schema is printed from that description, and
//! validation walks it directly, so no schema is ever compiled at run time.

mod check;
mod components;
mod finding;
mod form;
mod leases;
mod node;
mod plugins;
mod unknown;
mod validator;

use std::str::FromStr;
use std::sync::OnceLock;

use derive_more::Display;
use schemars::json_schema;
use serde_json::{Value, json};

pub use finding::Finding;
pub use unknown::UnknownMember;
pub use validator::{Validation, Validator};

use self::form::Form;
use self::node::Node;
use crate::text::quote;

/// The most bytes in one document. Five lists of 10,000 entries take about half of it.
pub const MAX_DOCUMENT_BYTES: usize = 4 << 20;

/// A kind of document.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[display("{}", self.name())]
pub enum Shape {
    Manifest,
    Lease,
    Record,
    Plugin,
    Marketplace,
}

impl Shape {
    pub const ALL: [Self; 5] =
        [Self::Manifest, Self::Lease, Self::Record, Self::Plugin, Self::Marketplace];

    pub fn name(self) -> &'static str {
        match self {
            Self::Manifest => "agent-lease-manifest",
            Self::Lease => "agent-lease",
            Self::Record => "lease-record",
            Self::Plugin => "plugin-manifest",
            Self::Marketplace => "plugin-marketplace",
        }
    }

    /// A self-contained draft-07 JSON Schema.
    pub fn schema(self) -> Value {
        let header = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": self.name(),
        });
        form::merged(header, self.form().schema())
    }

    /// The schema as a file, in ASCII: one pattern holds characters that cannot be seen.
    pub fn schema_text(self) -> String {
        let escape = |c: char| match c.is_ascii() {
            true => c.to_string(),
            false => format!("\\u{:04x}", u32::from(c)),
        };
        format!("{:#}\n", self.schema()).chars().map(escape).collect()
    }

    /// Everything that the schema has against `document`. [`Validator`] adds rules L1 to L3.
    pub fn check(self, document: &Value) -> Vec<Finding> {
        self.form().check(&Node::from(document))
    }

    /// The members that this version does not know, if it is a manifest.
    pub fn unknown_members(self, document: &Value) -> Vec<UnknownMember> {
        self.unknown_in(&Node::from(document))
    }

    fn unknown_in(self, document: &Node) -> Vec<UnknownMember> {
        if self == Self::Manifest { unknown::find(self.form(), document) } else { Vec::new() }
    }

    fn form(self) -> &'static Form {
        static FORMS: [OnceLock<Form>; 5] = [const { OnceLock::new() }; 5];
        FORMS[self as usize].get_or_init(|| match self {
            Self::Manifest => leases::manifest().into(),
            Self::Lease => leases::lease().into(),
            Self::Record => leases::record().into(),
            Self::Plugin => plugins::plugin().into(),
            Self::Marketplace => plugins::marketplace().into(),
        })
    }

    /// The shape that a document's members point to, even if some are missing.
    fn detect(document: &Node) -> Option<Self> {
        let has_any = |names: &[&str]| names.iter().any(|name| document.get(name).is_some());
        Some(if has_any(&["allow", "agent", "intent"]) {
            Self::Manifest
        } else if has_any(&["event", "at"]) {
            Self::Record
        } else if has_any(&["lease_id", "manifest"]) {
            Self::Lease
        } else if has_any(&["plugins", "owner"]) {
            Self::Marketplace
        } else if has_any(&["name", "version", "description", "cdf"]) {
            Self::Plugin
        } else if has_any(&["schema_version", "deny", "budget", "approvals"])
            || !matches!(document, Node::Object(members) if !members.is_empty())
        {
            Self::Manifest
        } else {
            return None;
        })
    }
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|shape| shape.name() == name).ok_or_else(|| {
            format!("{} is not one of {}", quote(name), Self::ALL.map(Self::name).join(", "))
        })
    }
}

crate::serde_as_text!(Shape);
crate::json_schema_by!(
    Shape,
    |_| json_schema!({"type": "string", "enum": Self::ALL.map(Self::name)})
);
