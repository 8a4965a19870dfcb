//! Held values in an unlogged table, which reaches no write-ahead log, standby or base backup.

use super::PostgresStore;
use super::pool::column;
use crate::Result;
use crate::store::Holding;

impl Holding for PostgresStore {
    fn put(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let sql = "INSERT INTO ambitgate.held VALUES ($1, $2)
            ON CONFLICT (key) DO UPDATE SET bytes = excluded.bytes";
        self.readers.session()?.query(sql, &[&key, &bytes]).map(drop)
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.readers.session()?.value("SELECT bytes FROM ambitgate.held WHERE key = $1", &[&key])
    }

    fn erase(&self, key: &str) -> Result<()> {
        let sql = "DELETE FROM ambitgate.held WHERE key = $1";
        self.readers.session()?.query(sql, &[&key]).map(drop)
    }

    fn keys(&self) -> Result<Vec<String>> {
        let rows = self.readers.session()?.query("SELECT key FROM ambitgate.held", &[])?;
        rows.iter().map(|row| column(row, 0)).collect()
    }
}
