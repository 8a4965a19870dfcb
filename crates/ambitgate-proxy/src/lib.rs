//! The egress proxy: HTTP CONNECT, plain HTTP and SOCKS5 on one port, through one decision.
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (engine, lease_id): (ambitgate::Engine, _) = unimplemented!();
//! use ambitgate_proxy::{Proxy, Upstream};
//!
//! let running = Proxy::for_lease(engine, lease_id)
//!     .upstream(Upstream::from_environment()?)
//!     .on_denial(|action, denial| eprintln!("{action}: {denial}"))
//!     .start(std::net::TcpListener::bind("127.0.0.1:0")?)?;
//! // ... run the agent ...
//! running.stop()?;
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod admit;
mod authority;
mod credentials;
mod flood;
mod forward;
mod gateway;
mod handshakes;
mod head;
mod headers;
mod inspect;
mod interception;
mod network;
pub mod open_files;
#[doc(hidden)]
pub mod parsers;
mod pool;
mod recorder;
mod refusal;
mod relay;
mod server;
mod session;
mod settings;
mod sniff;
mod socks;
mod trust;
mod tunnel;
mod upstream;
mod wire;

pub use self::gateway::{Gateway, Published};
pub use self::interception::Interception;
pub use self::network::{Network, Pending};
pub use self::server::{Running, Standby};
pub use self::settings::{Limits, Proxy};
pub use self::upstream::{Upstream, VARIABLES};
