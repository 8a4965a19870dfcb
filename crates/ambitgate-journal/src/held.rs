//! Values held beside the log for a while. They are not evidence: they can be erased, a crash may
//! lose them, and no copy or archive has them.

use crate::{Error, Journal, Result};

const MAX_BYTES: usize = 16 << 20;

impl Journal {
    /// Holds `bytes` where every process of this journal sees them, replacing what `key` held.
    /// A key is 1 to 64 lower-case hex digits.
    pub fn hold(&self, key: &str, bytes: &[u8]) -> Result<()> {
        self.writer()?;
        if !is_key(key) || bytes.len() > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(Error::Invalid(format!("only {limit} MiB can be held, under a hex key")));
        }
        self.store.holding().ok_or(Error::ReadOnly)?.put(key, bytes)
    }

    pub fn held(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.store.holding().filter(|_| is_key(key)).map_or(Ok(None), |holding| holding.get(key))
    }

    /// Erases what `key` holds, if anything.
    pub fn erase(&self, key: &str) -> Result<()> {
        self.writer()?;
        let holding = self.store.holding().ok_or(Error::ReadOnly)?;
        if is_key(key) { holding.erase(key) } else { Ok(()) }
    }

    /// Every key that has something to erase, in order.
    pub fn held_keys(&self) -> Result<Vec<String>> {
        let mut keys = self.store.holding().map_or(Ok(Vec::new()), |holding| holding.keys())?;
        keys.retain(|key| is_key(key));
        keys.sort_unstable();
        keys.dedup();
        Ok(keys)
    }
}

/// Keys become file names.
fn is_key(key: &str) -> bool {
    (1..=64).contains(&key.len()) && key.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}
