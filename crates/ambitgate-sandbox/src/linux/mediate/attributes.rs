//! Reading extended attributes, which Landlock does not restrict.

use std::os::unix::ffi::OsStrExt;

use rustix::io::Result;

use super::call::{Address, Name};
use super::caller::Tracee;
use super::locate::locate;
use super::metadata::{MAX_KEY_LEN, MAX_VALUE_BYTES};
use super::{Mediator, Reply};

impl Mediator<'_> {
    /// A user's attribute is content, such as the address that a file was downloaded from.
    pub(super) fn get_attribute(
        &self,
        caller: Tracee,
        name: Name,
        key: Address,
        (value, size): (Address, u64),
    ) -> Result<Reply> {
        let key = caller.string(key, MAX_KEY_LEN)?;
        let mut bytes = vec![0; size.min(MAX_VALUE_BYTES) as usize];
        let length = self.turns.undisturbed(|| {
            let located = locate(caller, name)?;
            let found = located.existing()?;
            let length = rustix::fs::getxattr(found.link(), &key, &mut bytes[..])?;
            if key.as_bytes().starts_with(b"user.") {
                self.rules.read(&located.path, &found.stat)?;
            }
            Ok(length)
        })?;
        // A size of 0 asks only for the length.
        bytes.truncate(length);
        caller.write(value, &bytes)?;
        Ok(Reply::Value(length as i64))
    }
}
