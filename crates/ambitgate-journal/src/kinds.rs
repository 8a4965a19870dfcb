//! The kinds of event, for records whose type is known only at run time.

use std::collections::BTreeMap;

use ambitgate_core::Digest;

use crate::{ClockConfirmed, Entry, Error, Event, KeyRotated, Pruned, Result, Tables, account};

/// The kinds of event that a journal holds.
#[derive(Clone)]
pub struct Kinds(BTreeMap<&'static str, Kind>);

type AddTerm<'a> = &'a mut dyn FnMut(&'static str, &str);

/// An [`Event`]'s methods, for a record whose type is known only at run time.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub changes_state: bool,
    pub apply: fn(&Entry, &mut dyn Tables) -> Result<()>,
    /// Gives the record's terms, starting with its `kind`, and returns the blobs that it cites.
    pub describe: fn(&Entry, AddTerm<'_>) -> Result<Vec<Digest>>,
}

impl Default for Kinds {
    /// Only the journal's own kinds, [`KeyRotated`], [`ClockConfirmed`] and [`Pruned`].
    fn default() -> Self {
        Self(BTreeMap::new()).with::<KeyRotated>().with::<ClockConfirmed>().with::<Pruned>()
    }
}

impl Kinds {
    #[must_use]
    pub fn with<E: Event>(mut self) -> Self {
        let plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
        assert!(E::KIND.bytes().all(plain), "the kind {:?} would need escaping", E::KIND);
        let kind = Kind {
            changes_state: E::CHANGES_STATE,
            apply: |entry, tables| entry.parse_body::<E>()?.apply(entry.id, entry.at, tables),
            describe: |entry, add| {
                let event = entry.parse_body::<E>()?;
                add("kind", E::KIND);
                event.terms(add);
                event.terms_at(entry.id.index(), add);
                Ok(event.blobs())
            },
        };
        self.0.insert(E::KIND, kind);
        self
    }

    /// The name of each kind, in order.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.keys().copied()
    }

    /// Folds one record into `tables`.
    pub fn apply(&self, entry: &Entry, tables: &mut dyn Tables) -> Result<()> {
        let kind = self.get(&entry.kind)?;
        if kind.changes_state {
            (kind.apply)(entry, tables)?;
        }
        entry.account().map_or(Ok(()), |name| account::charge_record(tables, name, entry.bytes()))
    }

    /// Gives each search term of a record, starting with its `kind`.
    pub fn terms(&self, entry: &Entry, add: AddTerm<'_>) -> Result<()> {
        (self.get(&entry.kind)?.describe)(entry, add).map(drop)
    }

    /// The blobs that a record cites.
    pub(crate) fn blobs(&self, entry: &Entry) -> Result<Vec<Digest>> {
        (self.get(&entry.kind)?.describe)(entry, &mut |_, _| ())
    }

    pub(crate) fn get(&self, kind: &str) -> Result<&Kind> {
        self.0.get(kind).ok_or_else(|| Error::UnknownKind(kind.into()))
    }
}
