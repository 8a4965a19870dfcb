//! Which key a writer signs with: always the one that signed the head.

use parking_lot::Mutex;

use crate::head::Head;
use crate::{Error, LogKey, Result};

type Source = Box<dyn Fn() -> Result<Vec<LogKey>> + Send + Sync>;

pub(crate) struct Keys {
    current: Mutex<LogKey>,
    source: Source,
}

impl Keys {
    pub fn new(key: LogKey) -> Self {
        Self { current: Mutex::new(key), source: Box::new(|| Ok(Vec::new())) }
    }

    pub fn set_source(&mut self, source: Source) {
        self.source = source;
    }

    pub fn current(&self) -> LogKey {
        self.current.lock().clone()
    }

    pub fn set_current(&self, key: LogKey) {
        *self.current.lock() = key;
    }

    /// The key that signed `head`. Building on any other head would bless a forgery.
    pub fn signer_of(&self, head: &Head) -> Result<LogKey> {
        let checkpoint = head.checkpoint()?;
        let signed = |key: &LogKey| checkpoint.is_signed_by(&key.verifier());
        if let Some(key) = Some(self.current()).filter(signed) {
            return Ok(key);
        }
        (self.source)()?.into_iter().find(signed).ok_or_else(|| {
            Error::Damaged(
                "its head is not signed by the log key in use; \
                 it was altered, or the key is another log's or has been replaced"
                    .into(),
            )
        })
    }
}
