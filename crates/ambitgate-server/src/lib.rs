//! The HTTP API, telemetry and the console.
//!
//! Each [`Operation`](ambitgate::api::Operation) is served at `POST /v1/NAME`. Who may call it, and
//! what it answers, is the engine's business; this crate carries bytes and keeps limits.
//!
//! ```no_run
//! use ambitgate::api::{Backend, Role};
//! use ambitgate::token::{CreateToken, ListTokens};
//! use ambitgate::{Engine, Home};
//! use ambitgate_server::{Client, ClientSettings, Server, Settings};
//!
//! # fn main() -> ambitgate::Result<()> {
//! let engine = Engine::open(Home::locate(None)?)?;
//! let token = engine.call(CreateToken { role: Role::Auditor, name: None })?.token;
//! let server = Server::start(engine, Settings::default())?;
//!
//! let settings = ClientSettings { token: Some(token), ..ClientSettings::default() };
//! let backend = Backend::from(Client::new(server.url(), settings)?);
//! assert_eq!(backend.call(ListTokens {})?.len(), 1);
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod api;
mod console;
mod limits;
mod net;
mod server;
mod settings;
mod telemetry;
mod upkeep;
mod wire;

pub use ambitgate_client::{Client, ClientSettings};
pub use console::Console;
pub use limits::Limits;
pub use net::{Address, TlsFiles};
pub use server::Server;
pub use settings::Settings;
pub use telemetry::{LogLevel, Logs, Traces};
