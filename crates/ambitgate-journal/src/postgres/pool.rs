//! Connections to the server. One that fails is dropped, and the next call makes another, waiting
//! a short while if the server is away.
//!
//! Behind a pooler, nothing may outlast a transaction. There every statement is inside one, the
//! settings are made for each, and no statement stays prepared.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use futures_util::FutureExt as _;
use futures_util::future::try_join;
use parking_lot::{Condvar, Mutex};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use tokio_postgres::{Client, Row, SimpleQueryMessage, Statement};

use super::BEGIN_WRITE;
use super::outage::{HOLD, Outage};
use crate::runtime::Runtime;
use crate::{Error, Result};
use ambitgate_postgres::{Address, ConnectError, describe};

/// For any one exchange with the server, and for a free connection. Longer than `lock_timeout`.
const TIMEOUT: Duration = Duration::from_secs(20);
/// Between two attempts to reach a server that is away.
const PAUSE: Duration = Duration::from_millis(100);

/// Whatever the server's defaults, a commit must be flushed, must wait for any synchronous standby,
/// and must warn if it has not. Every statement has one right plan, an index scan, which must not
/// depend on how small the table was when it was prepared. No function or operator that another
/// role has made may run with this one's privileges.
const SETTINGS: &str = "
    SELECT current_setting('fsync')::boolean, pg_is_in_recovery(),
        set_config('synchronous_commit',
            regexp_replace(current_setting('synchronous_commit'), 'off|local', 'on'), is_local),
        set_config('search_path', 'pg_catalog, pg_temp', is_local),
        set_config('client_min_messages', 'warning', is_local),
        set_config('default_transaction_isolation', 'read committed', is_local),
        set_config('lock_timeout', '15s', is_local),
        set_config('plan_cache_mode', 'force_generic_plan', is_local),
        set_config('enable_seqscan', 'off', is_local),
        set_config('enable_bitmapscan', 'off', is_local),
        set_config('jit', 'off', is_local)";

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Server {
    pub address: Address,
    pub runtime: Runtime,
    /// Whether records will be written. An auditor may read a standby, or a throwaway copy.
    pub is_written: bool,
    pub outage: Outage,
}

pub(super) struct Pool {
    pub server: Arc<Server>,
    /// A place for each connection that is not in use. Those that are open come last.
    free: Mutex<Vec<Option<Connection>>>,
    freed: Condvar,
}

struct Connection {
    open: ambitgate_postgres::Connection,
    statements: RefCell<HashMap<&'static str, Statement>>,
    /// Behind a pooler, the types of a statement's parameters are all that is kept of it.
    types: RefCell<HashMap<&'static str, Vec<Type>>>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Otherwise it would stay open, perhaps holding the lock, until the server answers.
        self.open.cut();
    }
}

impl Pool {
    pub fn new(server: &Arc<Server>, size: usize) -> Self {
        let free = Mutex::new((0..size).map(|_| None).collect());
        Self { server: Arc::clone(server), free, freed: Condvar::new() }
    }

    /// Sends `begin` and `query`, and returns the value that `query` selects.
    pub fn begin(
        &self,
        begin: &str,
        query: &'static str,
    ) -> Result<(Session<'_>, Option<Vec<u8>>)> {
        self.start(|session| session.begin(begin, query))
    }

    pub fn session(&self) -> Result<Session<'_>> {
        // A pooler keeps its clients' connections open while the server is away.
        let reach = |it: &Session<'_>| if it.is_pooled() { it.send("SELECT") } else { Ok(()) };
        Ok(self.start(reach)?.0)
    }

    /// Takes a session through its `first` step. That changes nothing, so it can be tried again.
    fn start<T>(&self, first: impl Fn(&Session<'_>) -> Result<T>) -> Result<(Session<'_>, T)> {
        let (outage, started, mut pause) = (&self.server.outage, Instant::now(), Duration::ZERO);
        loop {
            let mut session = self.take()?;
            let error = match session.connect().and_then(|()| first(&session)) {
                Ok(value) => {
                    outage.note_success();
                    return Ok((session, value));
                }
                Err(error) => error,
            };
            let is_early = outage.is_worth_waiting() && started.elapsed() < HOLD;
            if session.health.get() != Health::Lost || !is_early {
                return Err(error);
            }
            drop(session);
            thread::sleep(std::mem::replace(&mut pause, PAUSE));
        }
    }

    fn take(&self) -> Result<Session<'_>> {
        let deadline = Instant::now() + TIMEOUT;
        let mut free = self.free.lock();
        let place = loop {
            if let Some(place) = free.pop() {
                break place;
            }
            if self.freed.wait_until(&mut free, deadline).timed_out() {
                return Err(self.unavailable("every connection is busy"));
            }
        };
        drop(free);
        let connection = place.filter(|connection| !connection.open.client.is_closed());
        Ok(Session {
            pool: self,
            connection,
            health: Health::Good.into(),
            in_transaction: false.into(),
        })
    }

    fn unavailable(&self, why: &str) -> Error {
        Error::Unavailable(format!("{}: {why}", self.server.address))
    }
}

/// A borrowed connection. Dropping it rolls back whatever is not committed.
pub(super) struct Session<'a> {
    pool: &'a Pool,
    /// Present whenever the session is outside this file.
    connection: Option<Connection>,
    health: Cell<Health>,
    in_transaction: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Good,
    /// The server refused something, and would do so again.
    Failed,
    /// The server is out of reach.
    Lost,
}

impl Session<'_> {
    pub fn query(&self, sql: &'static str, params: Params<'_>) -> Result<Vec<Row>> {
        if !self.is_pooled() {
            return self.wait(self.client().query(&self.prepare(sql)?, params));
        }
        self.transaction(|| {
            let mut types = self.connection().types.borrow_mut();
            if !types.contains_key(sql) {
                // Dropping the statement closes it, within this transaction.
                types.insert(sql, self.wait(self.client().prepare(sql))?.params().into());
            }
            let typed = Vec::from_iter(params.iter().copied().zip(types[sql].iter().cloned()));
            self.wait(self.client().query_typed(sql, &typed))
        })
    }

    /// The first column of the first row, unless there is no row or it is null.
    pub fn value<T: FromSqlOwned>(
        &self,
        sql: &'static str,
        params: Params<'_>,
    ) -> Result<Option<T>> {
        first_value(&self.query(sql, params)?)
    }

    /// Runs statements that take no parameters.
    pub fn script(&self, sql: &str) -> Result<()> {
        if self.is_pooled() { self.transaction(|| self.send(sql)) } else { self.send(sql) }
    }

    /// Runs `work` in the transaction that is open, or else in one of its own.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.in_transaction.replace(true) {
            return work();
        }
        if self.is_pooled() { self.configure(BEGIN_WRITE) } else { self.send(BEGIN_WRITE) }?;
        let done = work()?;
        self.send("COMMIT")?;
        self.in_transaction.set(false);
        Ok(done)
    }

    /// Sends `sql` and `COMMIT`. If `sql` fails, the server rolls back.
    pub fn commit_with(self, sql: &'static str, params: Params<'_>) -> Result<()> {
        if self.is_pooled() {
            self.query(sql, params).and_then(|_| self.send("COMMIT"))?;
        } else {
            let (client, statement) = (self.client(), self.prepare(sql)?);
            self.wait(try_join(
                client.execute(&statement, params),
                client.batch_execute("COMMIT"),
            ))?;
        }
        self.in_transaction.set(false);
        Ok(())
    }

    fn begin(&self, begin: &str, query: &'static str) -> Result<Option<Vec<u8>>> {
        self.in_transaction.set(true);
        if self.is_pooled() {
            return self.configure(begin).and_then(|()| self.value(query, &[]));
        }
        let (client, statement) = (self.client(), self.prepare(query)?);
        let both = try_join(client.batch_execute(begin), client.query(&statement, &[]));
        first_value(&self.wait(both)?.1)
    }

    fn connect(&mut self) -> Result<()> {
        if self.connection.is_some() {
            return Ok(());
        }
        let Server { address, runtime, outage, .. } = &*self.pool.server;
        let connected = runtime.wait(TIMEOUT, address.connect());
        if let Some(Err(ConnectError::NotReady(_))) = connected {
            outage.server_exists();
        }
        let connected = connected.ok_or_else(|| self.pool.unavailable("timed out"));
        let open = connected.and_then(|it| Ok(it?)).map_err(|it| self.fail(Health::Lost, it))?;
        let (statements, types) = Default::default();
        self.connection = Some(Connection { open, statements, types });
        if self.is_pooled() { Ok(()) } else { self.configure("") }
    }

    /// After `begin`, makes the settings and checks the server, which a restart or a failover may
    /// have changed. Behind a pooler they hold for that transaction, and otherwise for the session.
    fn configure(&self, begin: &str) -> Result<()> {
        let sql =
            format!("{begin}; {}", SETTINGS.replace("is_local", &self.is_pooled().to_string()));
        let answer = self.wait(self.client().simple_query(&sql))?;
        let has = |column: usize, value| {
            let is_it = |it: &_| matches!(it, SimpleQueryMessage::Row(row) if row.get(column) == Some(value));
            !self.pool.server.is_written || answer.iter().any(is_it)
        };
        if !has(0, "t") {
            let why = "it has `fsync = off`, and could lose records";
            return Err(self.fail(Health::Failed, self.pool.unavailable(why)));
        }
        if !has(1, "f") {
            return Err(self.fail(Health::Lost, self.pool.unavailable("it is a standby")));
        }
        Ok(())
    }

    fn prepare(&self, sql: &'static str) -> Result<Statement> {
        let mut statements = self.connection().statements.borrow_mut();
        if let Some(statement) = statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client().prepare(sql))?;
        statements.insert(sql, statement.clone());
        Ok(statement)
    }

    fn send(&self, sql: &str) -> Result<()> {
        self.wait(self.client().batch_execute(sql))
    }

    fn wait<T>(
        &self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        Err(match self.pool.server.runtime.wait(TIMEOUT, request) {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(error)) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => {
                let why = "it holds records that its head does not cover";
                self.fail(Health::Failed, Error::Damaged(why.into()))
            }
            Some(Err(error)) => {
                self.fail(health_after(&error), self.pool.unavailable(&describe(&error)))
            }
            None => self.fail(Health::Lost, self.pool.unavailable("it does not answer")),
        })
    }

    fn fail(&self, health: Health, error: Error) -> Error {
        if health == Health::Lost {
            self.pool.server.outage.note_failure();
        }
        self.health.set(health);
        error
    }

    fn is_pooled(&self) -> bool {
        self.connection().open.is_pooled
    }

    fn client(&self) -> &Client {
        &self.connection().open.client
    }

    fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("a session is connected before it is used")
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if self.in_transaction.get() && self.health.get() == Health::Good {
            if self.is_pooled() {
                // A request that is sent meanwhile might follow the server to its next client.
                let _ = self.send("ROLLBACK");
            } else {
                // One poll sends the request, and later ones queue behind it. No need to wait.
                let _ = self.client().batch_execute("ROLLBACK").now_or_never();
            }
        }
        let connection = self.connection.take().filter(|_| self.health.get() == Health::Good);
        let mut free = self.pool.free.lock();
        let place = if connection.is_some() { free.len() } else { 0 };
        free.insert(place, connection);
        self.pool.freed.notify_one();
    }
}

fn health_after(error: &tokio_postgres::Error) -> Health {
    let is_lost = match error.as_db_error() {
        // Class 08 is a failed connection, and is how a pooler reports one.
        Some(reported) => {
            matches!(reported.parsed_severity(), Some(Severity::Fatal | Severity::Panic))
                || reported.code().code().starts_with("08")
        }
        None => error.is_closed() || error.source().is_some_and(|cause| cause.is::<io::Error>()),
    };
    if is_lost { Health::Lost } else { Health::Failed }
}

pub(super) fn column<T: FromSqlOwned>(row: &Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|error| Error::Damaged(describe(&error)))
}

/// A column of bytes that were stored as text. PostgreSQL's own text cannot hold U+0000.
pub(super) fn text(row: &Row, index: usize) -> Result<String> {
    String::from_utf8(column(row, index)?).map_err(|_| Error::Damaged("a row is not UTF-8".into()))
}

pub(super) fn unsigned(row: &Row, index: usize) -> Result<u64> {
    column(row, index).map(i64::unsigned_abs)
}

fn first_value<T: FromSqlOwned>(rows: &[Row]) -> Result<Option<T>> {
    rows.first().map_or(Ok(None), |row| column(row, 0))
}
