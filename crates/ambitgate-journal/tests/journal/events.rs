//! A small ledger to record.

use ambitgate_core::{Digest, Time};
use ambitgate_journal::{Error, Event, EvidenceId, Journal, Kinds, Result, Table, Tables};
use serde::{Deserialize, Serialize};

pub const BALANCES: Table<i64> = Table::new("balances");

/// Changes a balance. One that reaches zero is deleted, and none may go below.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Paid {
    pub account: String,
    pub amount: i64,
}

impl Event for Paid {
    const KIND: &'static str = "paid";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, _: Time, tables: &mut dyn Tables) -> Result<()> {
        let balance = BALANCES.get(tables, &self.account)?.unwrap_or(0) + self.amount;
        // Written before it is checked, so that a refusal has something to undo.
        BALANCES.put(tables, &self.account, &balance)?;
        match balance {
            0 => BALANCES.delete(tables, &self.account),
            ..0 => Err(Error::Invalid("overdrawn".into())),
            _ => Ok(()),
        }
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        add("account", &self.account);
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Noted {
    pub text: String,
    pub tags: Vec<String>,
    pub blob: Option<Digest>,
}

impl Event for Noted {
    const KIND: &'static str = "noted";

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        self.tags.iter().for_each(|tag| add("tag", tag));
    }

    fn blobs(&self) -> Vec<Digest> {
        self.blob.into_iter().collect()
    }
}

pub fn kinds() -> Kinds {
    Kinds::default().with::<Paid>().with::<Noted>()
}

pub fn paid(account: &str, amount: i64) -> Paid {
    Paid { account: account.into(), amount }
}

pub fn noted(text: &str) -> Noted {
    Noted { text: text.into(), ..Noted::default() }
}

pub fn append(journal: &Journal, event: impl Event + Send) -> Result<EvidenceId> {
    journal.write(move |tx| tx.append(&event))
}
