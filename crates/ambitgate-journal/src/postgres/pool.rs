//! Connections to the server. One that fails is dropped, and the next call makes another, which
//! is all that coming back from a restart takes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt as _;
use futures_util::future::try_join;
use parking_lot::{Condvar, Mutex};
use tokio::task::AbortHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, ToSql};
use tokio_postgres::{Client, Row, Statement};

use crate::runtime::Runtime;
use crate::{Error, Result};
use ambitgate_postgres::{Address, describe};

/// For any one exchange with the server, and for a free connection. Longer than `lock_timeout`.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Whatever the server's defaults, a commit must be flushed, must wait for any synchronous standby,
/// and must warn if it has not. Every statement has one right plan, an index scan, which must not
/// depend on how small the table was when it was prepared.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit',
        regexp_replace(current_setting('synchronous_commit'), 'off|local', 'on'), false);
    SET client_min_messages = warning;
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '15s';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off";

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Server {
    pub address: Address,
    pub runtime: Runtime,
    /// Whether records will be written. An auditor may read a standby, or a throwaway copy.
    pub is_written: bool,
}

pub(super) struct Pool {
    server: Arc<Server>,
    /// A place for each connection that is not in use. Those that are open come last.
    free: Mutex<Vec<Option<Connection>>>,
    freed: Condvar,
}

struct Connection {
    client: Client,
    socket: AbortHandle,
    statements: RefCell<HashMap<&'static str, Statement>>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Otherwise it would stay open, perhaps holding the lock, until the server answers.
        self.socket.abort();
    }
}

impl Pool {
    pub fn new(server: &Arc<Server>, size: usize) -> Self {
        let free = Mutex::new((0..size).map(|_| None).collect());
        Self { server: Arc::clone(server), free, freed: Condvar::new() }
    }

    /// Sends `begin` and `query` in one round trip, and returns the value that `query` selects.
    pub fn begin(
        &self,
        begin: &str,
        query: &'static str,
    ) -> Result<(Session<'_>, Option<Vec<u8>>)> {
        let mut session = self.session()?;
        let value = match session.begin(begin, query) {
            // A connection may have died while idle. Nothing has been done on it yet.
            Err(_) if session.client().is_closed() => {
                session.connect()?;
                session.begin(begin, query)?
            }
            value => value?,
        };
        Ok((session, value))
    }

    pub fn session(&self) -> Result<Session<'_>> {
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
        let connection = place.filter(|connection| !connection.client.is_closed());
        let (failed, in_transaction) = Default::default();
        let mut session = Session { pool: self, connection, failed, in_transaction };
        if session.connection.is_none() {
            session.connect()?;
        }
        Ok(session)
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
    failed: Cell<bool>,
    in_transaction: Cell<bool>,
}

impl Session<'_> {
    pub fn query(&self, sql: &'static str, params: Params<'_>) -> Result<Vec<Row>> {
        self.wait(self.client().query(&self.prepare(sql)?, params))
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
        self.wait(self.client().batch_execute(sql))
    }

    /// Sends `sql` and `COMMIT` in one round trip. If `sql` fails, the server rolls back.
    pub fn commit_with(self, sql: &'static str, params: Params<'_>) -> Result<()> {
        let (client, statement) = (self.client(), self.prepare(sql)?);
        self.wait(try_join(client.execute(&statement, params), client.batch_execute("COMMIT")))?;
        self.in_transaction.set(false);
        Ok(())
    }

    fn begin(&self, begin: &str, query: &'static str) -> Result<Option<Vec<u8>>> {
        let (client, statement) = (self.client(), self.prepare(query)?);
        self.in_transaction.set(true);
        let both = try_join(client.batch_execute(begin), client.query(&statement, &[]));
        first_value(&self.wait(both)?.1)
    }

    fn connect(&mut self) -> Result<()> {
        let Server { address, runtime, is_written } = &*self.pool.server;
        let connected = runtime.wait(TIMEOUT, address.connect());
        let (client, socket) = connected.ok_or_else(|| self.pool.unavailable("timed out"))??;
        self.connection = Some(Connection { client, socket, statements: RefCell::default() });
        self.failed.set(false);
        self.script(SETTINGS)?;
        // For each connection, since a restart or a failover may have changed it.
        if *is_written && self.value("SELECT current_setting('fsync')::boolean", &[])? != Some(true)
        {
            self.failed.set(true);
            return Err(self.pool.unavailable("it has `fsync = off`, and could lose records"));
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

    fn wait<T>(
        &self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let error = match self.pool.server.runtime.wait(TIMEOUT, request) {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(error)) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => {
                Error::Damaged("it holds records that its head does not cover".into())
            }
            Some(Err(error)) => self.pool.unavailable(&describe(&error)),
            None => self.pool.unavailable("it does not answer"),
        };
        self.failed.set(true);
        Err(error)
    }

    fn client(&self) -> &Client {
        &self.connection().client
    }

    fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("a session is connected before it is used")
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let connection = self.connection.take().filter(|_| !self.failed.get());
        if let Some(connection) = connection.as_ref().filter(|_| self.in_transaction.get()) {
            // One poll sends the request, and later ones queue behind it. No need to wait.
            let _ = connection.client.batch_execute("ROLLBACK").now_or_never();
        }
        let mut free = self.pool.free.lock();
        let place = if connection.is_some() { free.len() } else { 0 };
        free.insert(place, connection);
        self.pool.freed.notify_one();
    }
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
