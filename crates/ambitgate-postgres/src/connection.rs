//! Connecting: each server and each of its addresses in turn, until one will do.

use std::future::poll_fn;
use std::net::IpAddr;

use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Config, NoTls, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::address::{Address, Target};
use crate::error::{ConnectError, describe};
use crate::passfile;
use crate::server::Server;

/// A pooler opens its own connections to the server, and passes a client's parameters on with
/// `SET`. So their source tells whether the session is this client's own.
const SESSION: &str = "
    SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean, count(*) < 2
    FROM pg_catalog.pg_settings
    WHERE name IN ('application_name', 'client_encoding') AND source = 'client'";

/// An open connection, which the Tokio runtime that made it drives.
pub struct Connection {
    pub client: Client,
    /// A pooler is in between. Then whatever outlasts a transaction would be lost to this client
    /// and left to others: a setting, a prepared statement, a lock.
    pub is_pooled: bool,
    socket: AbortHandle,
}

impl Connection {
    /// Closes it at once. If it is only dropped, it first waits for the server's answers.
    pub fn cut(&self) {
        self.socket.abort();
    }
}

/// Why each attempt failed.
#[derive(Default)]
struct Failures {
    reasons: Vec<String>,
    is_not_ready: bool,
}

impl Failures {
    fn add(&mut self, reason: String) {
        if !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }
}

impl Address {
    pub async fn connect(&self) -> Result<Connection, ConnectError> {
        let targets = match self.target {
            Target::PreferStandby => vec![Target::Standby, Target::Any],
            target => vec![target],
        };
        let (servers, mut failures) = (self.ordered(self.servers.clone()), Failures::default());
        for target in targets {
            for server in &servers {
                for ip in self.resolve(server, &mut failures).await {
                    let attempt = self.connect_to(server, ip, target, &mut failures);
                    match timeout(self.timeout, attempt).await {
                        Ok(Some(connection)) => return Ok(connection),
                        Ok(None) => {}
                        Err(_) => failures.add("timed out".into()),
                    }
                }
            }
        }
        let why = format!("cannot connect to {self}: {}", failures.reasons.join("; "));
        Err(if failures.is_not_ready {
            ConnectError::NotReady(why)
        } else {
            ConnectError::Failed(why)
        })
    }

    /// The server's addresses. A socket has one, which is `None`.
    async fn resolve(&self, server: &Server, failures: &mut Failures) -> Vec<Option<IpAddr>> {
        if server.is_socket() || server.ip.is_some() {
            return vec![server.ip];
        }
        match timeout(self.timeout, tokio::net::lookup_host((&*server.host, server.port))).await {
            Ok(Ok(found)) => return self.ordered(found.map(|it| Some(it.ip())).collect()),
            Ok(Err(error)) => failures.add(error.to_string()),
            Err(_) => failures.add("the lookup of its name timed out".into()),
        }
        Vec::new()
    }

    async fn connect_to(
        &self,
        server: &Server,
        ip: Option<IpAddr>,
        target: Target,
        failures: &mut Failures,
    ) -> Option<Connection> {
        let mut config = self.config.clone();
        config.host(&server.host).port(server.port);
        ip.map(|ip| config.hostaddr(ip));
        // Files are read for each connection, so that a renewed secret needs no restart.
        if let (None, Some(file)) = (config.get_password(), &self.passfile) {
            let [dbname, user] =
                [config.get_dbname(), config.get_user()].map(Option::unwrap_or_default);
            let wanted = [server.passfile_name(), &server.port.to_string(), dbname, user];
            let found = passfile::find(file, wanted).map_err(|why| failures.add(why));
            found.ok().flatten().map(|password| config.password(password));
        }
        for &mode in self.tls.attempts(server) {
            let tls = (mode != SslMode::Disable).then(|| self.tls.client(server));
            let tls = tls.transpose().map_err(|why| failures.add(why)).ok()?;
            match open(config.ssl_mode(mode), tls.map(MakeRustlsConnect::new), target).await {
                Ok(suited) => return suited.map_err(|why| failures.add(why.into())).ok(),
                Err(error) => {
                    failures.add(describe(&error));
                    failures.is_not_ready |= error.code() == Some(&SqlState::CANNOT_CONNECT_NOW);
                    if error.code() == Some(&SqlState::INVALID_PASSWORD) {
                        break;
                    }
                }
            }
        }
        None
    }

    fn ordered<T>(&self, mut items: Vec<T>) -> Vec<T> {
        if self.in_random_order {
            items.sort_by_cached_key(|_| getrandom::u32().unwrap_or(0));
        }
        items
    }
}

/// Logs in. The inner error says why this server is not the `target`.
async fn open(
    config: &Config,
    tls: Option<MakeRustlsConnect>,
    target: Target,
) -> Result<Result<Connection, &'static str>, tokio_postgres::Error> {
    let (client, socket) = match tls {
        Some(tls) => drive(config.connect(tls).await?),
        None => drive(config.connect(NoTls).await?),
    };
    let answer = client.simple_query(SESSION).await?;
    let [is_standby, is_read_only, is_pooled] = [0, 1, 2].map(|column| {
        !answer
            .iter()
            .any(|it| matches!(it, SimpleQueryMessage::Row(row) if row.get(column) == Some("f")))
    });
    Ok(match target {
        Target::ReadWrite if is_read_only => Err("database does not allow writes"),
        Target::ReadOnly if !is_read_only => Err("database is not read only"),
        Target::Primary if is_standby => Err("it is a standby"),
        Target::Standby if !is_standby => Err("it is not a standby"),
        _ => Ok(Connection { client, is_pooled, socket }),
    })
}

fn drive<T>(
    (client, mut connection): (Client, tokio_postgres::Connection<tokio_postgres::Socket, T>),
) -> (Client, AbortHandle)
where
    T: tokio_postgres::tls::TlsStream + Unpin + Send + 'static,
{
    let task = tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await
            && !is_unreplicated_commit(&message)
        {}
    });
    (client, task.abort_handle())
}

/// If its wait for a synchronous standby is cancelled, a commit succeeds with only a warning,
/// though a failover would lose it. Closing the connection then makes it an error.
fn is_unreplicated_commit(message: &AsyncMessage) -> bool {
    matches!(message, AsyncMessage::Notice(it) if it.routine() == Some("SyncRepWaitForLSN"))
}
