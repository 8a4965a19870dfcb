//! Accounts, which count the space that records take on someone's behalf.

use crate::{Result, State, Table, Tables};

const USED: Table<u64> = Table::new("accounts");
/// What a store keeps beside a record's bytes: its hashes, its row and its search terms.
const OVERHEAD: u64 = 128;

/// The bytes that are charged to `account`.
pub fn used(state: &dyn State, account: &str) -> Result<u64> {
    Ok(USED.get(state, account)?.unwrap_or(0))
}

/// Charges `bytes` that an event keeps outside its record.
pub fn charge(tables: &mut dyn Tables, account: &str, bytes: u64) -> Result<()> {
    let total = used(tables, account)?.saturating_add(bytes);
    USED.put(tables, account, &total)
}

/// Removes the row of an account that nothing more will be charged to.
pub fn close(tables: &mut dyn Tables, account: &str) -> Result<()> {
    USED.delete(tables, account)
}

pub(crate) fn charge_record(tables: &mut dyn Tables, account: &str, leaf: &[u8]) -> Result<()> {
    charge(tables, account, leaf.len() as u64 + OVERHEAD)
}
