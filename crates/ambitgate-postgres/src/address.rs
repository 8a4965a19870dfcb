//! What the settings mean: which servers to try, as whom, and which of them will do.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use crate::error::ConnectError;
use crate::server::{Server, servers};
use crate::settings::{Environment, Settings};
use crate::tls::Tls;

/// For the whole handshake with one server, unless there is a `connect_timeout`.
const CONNECT_TIMEOUT: u32 = 5;

/// A database, and how to reach it.
pub struct Address {
    pub(crate) servers: Vec<Server>,
    /// What is the same for every server.
    pub(crate) config: Config,
    pub(crate) passfile: Option<PathBuf>,
    pub(crate) tls: Tls,
    pub(crate) timeout: Duration,
    pub(crate) in_random_order: bool,
    pub(crate) target: Target,
    target_name: String,
}

/// The values of `target_session_attrs`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Address {
    /// Reads a URL, and takes what it leaves out from this process's environment.
    pub fn parse(url: &str) -> Result<Self, ConnectError> {
        Self::parse_in(url, &|name| Some(std::env::var_os(name)?.to_string_lossy().into()))
    }

    /// As [`parse`](Self::parse), with other environment variables.
    pub fn parse_in(url: &str, environment: Environment<'_>) -> Result<Self, ConnectError> {
        Settings::read(url.trim(), environment)
            .and_then(|it| Self::of(&it))
            .map_err(ConnectError::Url)
    }

    /// Passes over standbys, whose tables may not have the latest revocation.
    pub fn primary(self) -> Result<Self, ConnectError> {
        if !matches!(self.target, Target::Any | Target::ReadWrite | Target::Primary) {
            let name = self.target_name;
            return Err(ConnectError::Url(format!("{name} asks for a server that cannot write")));
        }
        Ok(Self { target: Target::ReadWrite, ..self })
    }

    fn of(settings: &Settings) -> Result<Self, String> {
        let targets = [
            ("any", Target::Any),
            ("read-write", Target::ReadWrite),
            ("read-only", Target::ReadOnly),
            ("primary", Target::Primary),
            ("standby", Target::Standby),
            ("prefer-standby", Target::PreferStandby),
        ];
        let orders = [("disable", false), ("random", true)];
        let passfile = settings.get("passfile").map(PathBuf::from);
        Ok(Self {
            servers: servers(settings)?,
            config: config(settings)?,
            passfile: passfile.or_else(|| settings.in_home(".pgpass")),
            tls: Tls::of(settings)?,
            timeout: match settings.number("connect_timeout")?.unwrap_or(CONNECT_TIMEOUT) {
                0 => Duration::MAX,
                seconds => Duration::from_secs(seconds.into()),
            },
            in_random_order: settings.choice("load_balance_hosts", &orders)?.unwrap_or(false),
            target: settings.choice("target_session_attrs", &targets)?.unwrap_or(Target::Any),
            target_name: settings.name("target_session_attrs"),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers = Vec::from_iter(self.servers.iter().map(Server::to_string));
        write!(f, "PostgreSQL at {}", servers.join(","))
    }
}

fn config(settings: &Settings) -> Result<Config, String> {
    let mut config = Config::new();
    let user = match settings.get("user") {
        Some(user) => user.into(),
        None => whoami::username().map_err(|_| "it names no user, and this account has no name")?,
    };
    config.dbname(settings.get("dbname").unwrap_or(&user)).user(user);
    let name = settings.get("application_name").or(settings.get("fallback_application_name"));
    config.application_name(name.unwrap_or("ambitgate"));
    settings.get("password").map(|password| config.password(password));
    settings.get("options").map(|options| config.options(options));

    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    settings.choice("channel_binding", &bindings)?.map(|it| config.channel_binding(it));
    let starts = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    settings.choice("sslnegotiation", &starts)?.map(|it| config.ssl_negotiation(it));

    // Zero leaves each of these to the system.
    let positive = |keyword| settings.number(keyword).map(|it| it.filter(|number| *number > 0));
    let seconds = |number: u32| Duration::from_secs(number.into());
    config.keepalives(settings.number("keepalives")? != Some(0));
    positive("keepalives_idle")?.map(|it| config.keepalives_idle(seconds(it)));
    positive("keepalives_interval")?.map(|it| config.keepalives_interval(seconds(it)));
    positive("keepalives_count")?.map(|it| config.keepalives_retries(it));
    positive("tcp_user_timeout")?
        .map(|it| config.tcp_user_timeout(Duration::from_millis(it.into())));
    Ok(config)
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode::{Disable, Prefer, Require};

    use super::*;

    fn parse(url: &str) -> Result<Address, ConnectError> {
        Address::parse_in(url, &|name| (name == "HOME").then(|| "/absent".into()))
    }

    #[test]
    fn tls_is_required_unless_the_server_is_local_or_the_url_says_otherwise() {
        for (url, modes) in [
            ("postgres://u:p@db.example/x", &[Require][..]),
            ("postgres://localhost,db.example/x", &[Require]),
            ("postgres://localhost/x?hostaddr=192.0.2.1", &[Require]),
            ("postgres://u:p?q@localhost/x?sslmode=verify-full&port=5", &[Require]),
            ("postgresql://db.example/x?sslmode=disable", &[Disable]),
            ("postgres://u@[::1]:5/x", &[Disable, Prefer]),
            ("postgres:///x?host=/run/postgresql", &[Disable]),
            ("postgres:///x", &[Disable]),
        ] {
            let address = parse(url).unwrap();
            assert_eq!(address.tls.attempts(address.servers.last().unwrap()), modes, "{url}");
        }
    }

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, cause) in [
            ("mysql://u:hunter2@h/x", "postgres://"),
            ("postgres://u:a@hunter2@h/x", "%40"),
            ("postgres://h?user=me@corp&password=hunter2", "%40"),
            ("postgres://h?password=a@hunter2", "%40"),
            ("postgres://u:a/b?hunter2@h/x?sslmode=disable", "name=value"),
            ("postgres://u:hunter2/x", "port"),
            ("postgres://u:hunter2@h:port/x", "port"),
            ("postgres://u:hunter2%ff@h/x", "escape"),
            ("postgres://u:hunter2@[::1/x", "IPv6"),
            ("postgres://u:hunter2@h/x?sslmode=yes", "sslmode"),
            ("postgres://u:hunter2@h/x?sslrootcert=/absent.pem", "/absent.pem"),
            ("postgres://u:hunter2@h/x?sslkey=k", "sslcert"),
            ("postgres://u@h/x?sslpassword=hunter2", "sslpassword is not supported"),
        ] {
            let message = parse(url).err().unwrap().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_writer_refuses_to_look_for_a_standby() {
        let address = parse("postgres://h/x?target_session_attrs=prefer-standby").unwrap();
        assert!(address.primary().err().unwrap().to_string().contains("target_session_attrs"));
    }
}
