//! `token`.

use ambitgate::Result;
use ambitgate::api::Role;
use ambitgate::token::{CreateToken, ListTokens, RevokeToken};
use ambitgate_core::text::Printable;
use clap::{Subcommand, ValueEnum};

use crate::{Context, Exit};

#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Print a new bearer token. Only its hash is kept, so it is shown this once
    #[command(after_help = "Example:\n  ambitgate token create --role retriever --name search-api")]
    Create {
        /// What its bearer may do
        #[arg(long)]
        role: RoleArg,
        /// Who or what holds it. Its records carry this name
        #[arg(long)]
        name: Option<String>,
    },
    /// List the tokens that have not been revoked
    #[command(after_help = "Example:\n  ambitgate token list")]
    List,
    /// Revoke a token, on every server that shares the journal
    #[command(after_help = "Example:\n  ambitgate token revoke 9d12c441941d9b5e")]
    Revoke {
        /// The id that `token list` shows
        id: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum RoleArg {
    /// Asks the gate and records assemblies
    Retriever,
    /// Decides approvals
    Approver,
    /// Reads everything and changes nothing
    Auditor,
    /// Does anything
    Admin,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let backend = &context.backend()?;
        match self {
            Self::Create { role, name } => {
                let role = match role {
                    RoleArg::Retriever => Role::Retriever,
                    RoleArg::Approver => Role::Approver,
                    RoleArg::Auditor => Role::Auditor,
                    RoleArg::Admin => Role::Admin,
                };
                context.answer(backend, CreateToken { role, name }, |new, out| {
                    writeln!(out, "{}", new.token)
                })
            }
            Self::List => context.answer(backend, ListTokens {}, |tokens, out| {
                tokens.iter().try_for_each(|token| {
                    let (role, name) =
                        (token.role.to_string(), token.name.as_deref().unwrap_or_default());
                    writeln!(
                        out,
                        "{}  {:.0}  {role:<9}  {}",
                        token.id,
                        token.created_at,
                        Printable(name)
                    )
                })
            }),
            Self::Revoke { id } => context.answer(backend, RevokeToken { id }, |token, out| {
                writeln!(out, "revoked {} token {}", token.role, token.id)
            }),
        }
    }
}
