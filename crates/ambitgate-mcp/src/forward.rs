//! The relay's only way to the server, which takes a permit for each call.

use ambitgate::check::Permit;

use crate::message::Message;
use crate::need::Need;
use crate::server::{Link, Stalled};

/// A call is forwarded with its permit:
///
/// ```
/// fn forward(server: &ambitgate_mcp::Forwarder, permit: &ambitgate::check::Permit) {
///     let _ = |call| server.call(call, permit);
/// }
/// ```
///
/// The gateway cannot make one of its own, nor take a decision for one:
///
/// ```compile_fail,E0308
/// fn forward(server: &ambitgate_mcp::Forwarder, decision: &ambitgate::check::LeaseDecision) {
///     let _ = |call| server.call(call, decision);
/// }
/// ```
pub struct Forwarder(Box<dyn Link>);

impl Forwarder {
    pub(crate) fn new(server: Box<dyn Link>) -> Self {
        Self(server)
    }

    /// Sends what a recorded decision has allowed.
    pub fn call(&self, message: Message, _: &Permit) -> Result<(), Stalled> {
        self.0.send(message)
    }

    /// Sends what needs no decision, and nothing else.
    pub(crate) fn send(&self, message: Message) -> Result<(), Stalled> {
        match Need::of(&message) {
            Ok(Need::Decision(_)) => Err(Stalled),
            _ => self.0.send(message),
        }
    }

    pub(crate) fn close(&self) {
        self.0.close();
    }
}
