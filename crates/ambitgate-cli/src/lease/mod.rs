//! `init`, `lease`, `policy`, `validate` and `schema`.

mod check;
mod commands;
mod documents;
mod findings;
mod issue;
mod list;
mod policy;
mod show;
mod usage;
mod validate;

use std::path::Path;

use ambitgate::lease::Shape;
use ambitgate::{Error, Result};
use ambitgate_core::lease::MAX_DOCUMENT_BYTES;
use ambitgate_core::{json, text};
use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::Value;

use crate::{Context, Exit, input, output};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Create the home, with its keys and a commented root policy. What exists is left alone
    #[command(after_help = "Example:\n  ambitgate init")]
    Init,
    /// Issue, check, show and end leases
    #[command(subcommand)]
    Lease(commands::Command),
    /// Show and widen the root policy, which bounds every lease
    #[command(subcommand)]
    Policy(policy::Command),
    /// Check manifests, leases, lease records and plugin files. Nothing is rewritten or recorded
    Validate(validate::Validate),
    /// Print the JSON Schema of a kind of document
    #[command(after_help = "Example:\n  ambitgate schema agent-lease-manifest")]
    Schema {
        /// The kind of document
        #[arg(value_parser = shape())]
        shape: Shape,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Init => policy::init(context),
            Self::Lease(command) => command.run(context),
            Self::Policy(command) => command.run(context),
            Self::Validate(command) => command.run(context),
            Self::Schema { shape } => {
                output::print(|out| out.write_all(shape.schema_text().as_bytes())).map(|_| Exit::OK)
            }
        }
    }
}

fn shape() -> impl TypedValueParser<Value = Shape> {
    PossibleValuesParser::new(Shape::ALL.map(Shape::name)).try_map(|name| name.parse::<Shape>())
}

/// A JSON file that a person saved, with its text, in which faults are underlined.
struct Saved {
    name: String,
    text: String,
    value: Value,
}

impl Saved {
    fn read(path: &Path) -> Result<Self> {
        let name = input::name(path);
        let invalid =
            |why: &dyn std::fmt::Display| Error::invalid("file_invalid", why).about(&name);
        let bytes = input::read(path, MAX_DOCUMENT_BYTES as u64)?;
        let text = text::decode(&bytes).map_err(|error| invalid(&error))?.into_owned();
        let value = json::parse(text.as_bytes()).map_err(|error| invalid(&error))?;
        Ok(Self { name, text, value })
    }

    fn source(&self) -> findings::Source<'_> {
        findings::Source { name: &self.name, text: &self.text, first_line: 1 }
    }
}
