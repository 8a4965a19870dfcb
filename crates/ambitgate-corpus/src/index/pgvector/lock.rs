//! The lock that makes the syncs of one database wait for each other.

use ambitgate_postgres::{Address, Connection};
use tokio_postgres::Client;

use super::sql::literal;
use crate::index::IndexError;

/// A sync takes many transactions, so the lock is its session's. Behind a pooler it has no session
/// of its own, and a transaction that stays open on a second connection holds the lock.
pub struct Lock(Option<Client>);

impl Lock {
    pub async fn take(address: &Address, own: &Connection, name: &str) -> Result<Self, IndexError> {
        let key = format!("hashtextextended({}, 0)", literal(name));
        if !own.is_pooled {
            own.client.batch_execute(&format!("SELECT pg_advisory_lock({key})")).await?;
            return Ok(Self(None));
        }
        let holder = address.connect().await?.client;
        let hold = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL idle_in_transaction_session_timeout = 0;
             SELECT pg_advisory_xact_lock({key})"
        );
        holder.batch_execute(&hold).await?;
        Ok(Self(Some(holder)))
    }

    /// Fails if the lock was lost with its connection.
    pub async fn confirm(&self) -> Result<(), IndexError> {
        if let Some(holder) = &self.0 {
            holder.batch_execute("SELECT").await?;
        }
        Ok(())
    }
}
