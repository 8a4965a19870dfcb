//! A borrowed connection.

use std::ops::ControlFlow;

use rusqlite::{Connection, OptionalExtension as _, Params, Row};

use super::database::{Access, Database};
use super::fork::Busy;
use crate::Result;

/// Dropping it rolls back whatever is not committed, and returns the connection.
pub(super) struct Session<'a> {
    database: &'a Database,
    /// Present until the drop.
    connection: Option<Connection>,
    access: Access,
    _busy: Busy,
}

impl<'a> Session<'a> {
    pub fn new(database: &'a Database, connection: Connection, access: Access, busy: Busy) -> Self {
        Self { database, connection: Some(connection), access, _busy: busy }
    }

    pub fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("only the drop takes the connection")
    }

    pub fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        self.run(|connection| connection.prepare_cached(sql)?.execute(params).map(drop))
    }

    /// The first row of the result.
    pub fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.run(|connection| connection.prepare_cached(sql)?.query_row(params, read).optional())
    }

    pub fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.run(|connection| connection.prepare_cached(sql)?.query_map(params, read)?.collect())
    }

    /// Visits rows until `visit` breaks.
    pub fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row<'_>) -> rusqlite::Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.run(|connection| {
            let mut statement = connection.prepare_cached(sql)?;
            let mut rows = statement.query(params)?;
            while let Some(row) = rows.next()?
                && visit(row)?.is_continue()
            {}
            Ok(())
        })
    }

    pub fn finish(self) -> Result<()> {
        self.execute("COMMIT", [])
    }

    fn run<T>(&self, f: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        f(self.connection()).map_err(|error| self.database.error(error))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let clean = self.connection().is_autocommit() || self.execute("ROLLBACK", []).is_ok();
        if let Some(connection) = self.connection.take().filter(|_| clean) {
            self.database.give_back(connection, self.access);
        }
    }
}
