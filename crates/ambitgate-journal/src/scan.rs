//! Reading many rows on all cores, a page at a time.

use std::ops::Range;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use crate::store::{Row, View};
use crate::{Error, Result};

/// Fewer rows than this are done before threads would have started.
const WORTH_THREADS: u64 = 256;

/// Gives each row in `range` to `map`, and the results to `fold` in order. While other threads
/// map one page, this one folds the page before and reads the page after.
pub(crate) fn rows<T: Send, E: From<Error>>(
    view: &dyn View,
    mut range: Range<u64>,
    map: impl Fn(Row) -> T + Sync,
    mut fold: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let few = range.end.saturating_sub(range.start) < WORTH_THREADS;
    let mut next_page = || -> Result<Vec<Row>> {
        let page = if range.is_empty() { Vec::new() } else { view.rows(range.clone())? };
        match page.last() {
            Some(last) if range.contains(&last.index) => range.start = last.index + 1,
            Some(_) => return Err(Error::Damaged("the records are out of order".into())),
            None => range.start = range.end,
        }
        Ok(page)
    };
    let mut page = next_page()?;
    if few {
        while !page.is_empty() {
            page.into_iter().map(&map).try_for_each(&mut fold)?;
            page = next_page()?;
        }
        return Ok(());
    }
    // Not rayon's global pool, whose threads a forked child would wait for in vain.
    let pool = ThreadPoolBuilder::new().build().map_err(|e| Error::Unavailable(e.to_string()))?;
    let mut mapped = Vec::new();
    while !page.is_empty() {
        let before = std::mem::take(&mut mapped);
        page = pool.in_place_scope(|scope| {
            scope.spawn(|_| mapped = page.into_par_iter().map(&map).collect());
            before.into_iter().try_for_each(&mut fold)?;
            Ok::<_, E>(next_page()?)
        })?;
    }
    mapped.into_iter().try_for_each(fold)
}
