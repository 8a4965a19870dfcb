//! Reports for a corpus's owners.

mod diff;

use std::collections::BTreeMap;

use ambitgate::release::owner_names;

pub use self::diff::{Change, Diff};

/// Groups items by owner, keeping their order. One that several own is in the group of each, and
/// those without an owner come first.
pub fn by_owner<'a, T: Clone>(
    items: impl IntoIterator<Item = T>,
    owner: impl Fn(&T) -> Option<&'a str>,
) -> BTreeMap<Option<&'a str>, Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for item in items {
        let names = owner_names(owner(&item).unwrap_or_default());
        let nobody = names.is_empty().then_some(None);
        for name in names.into_iter().map(Some).chain(nobody) {
            groups.entry(name).or_default().push(item.clone());
        }
    }
    groups
}
