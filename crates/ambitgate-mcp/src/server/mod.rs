//! The MCP server behind the gateway, over either transport.

mod bearer;
pub(super) mod confined;
mod endpoint;
mod events;
mod headers;
mod http;
mod input;
mod mirrored;
mod stdio;

use std::ffi::OsString;
use std::sync::Arc;

use ambitgate::Result;

pub use self::bearer::TokenSource;
pub use self::endpoint::Endpoint;
pub use self::events::Events;
use super::message::{Fault, Id, Message, Unreadable};
use super::names::Unusable;

/// How to reach an MCP server.
pub enum Server {
    /// A program that speaks on its standard input and output.
    Command {
        /// The program and its arguments.
        line: Vec<OsString>,
        /// Variables that it must not inherit, besides ambitgate's own.
        withheld: &'static [&'static str],
    },
    /// Streamable HTTP.
    Http(Endpoint),
}

/// What comes from a server.
pub(super) enum Received {
    Message(Message),
    Unreadable(Unreadable),
    /// The transport knows that this request will get no answer.
    Failed(Id, Fault),
    /// The transport cannot carry calls of this tool, and has left it out of a listing.
    Unusable(Unusable),
    /// The server is gone, for this reason.
    Ended(String),
}

pub(super) type Listener = Arc<dyn Fn(Received) + Send + Sync>;

/// The way to a server.
pub(super) trait Link: Send + Sync {
    /// Never blocks, so that a server that has stopped reading cannot stall the gateway.
    fn send(&self, message: Message) -> Result<(), Stalled>;

    /// Ends the program or the session, within a few seconds.
    fn close(&self);
}

/// Too much is already waiting for the server.
pub struct Stalled;

impl Server {
    pub(super) fn open(self, listener: Listener) -> Result<Box<dyn Link>> {
        Ok(match self {
            Self::Command { line, withheld } => {
                Box::new(stdio::Stdio::start(&line, withheld, listener)?)
            }
            Self::Http(endpoint) => Box::new(http::Http::start(endpoint, listener)?),
        })
    }
}
