//! Reading many rows, a page at a time.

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
    range: Range<u64>,
    map: impl Fn(Row) -> T + Sync,
    mut fold: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let few = range.end.saturating_sub(range.start) < WORTH_THREADS;
    let mut pages = pages(view, range);
    if few {
        return pages.try_for_each(|page| page?.into_iter().map(&map).try_for_each(&mut fold));
    }
    let Some(first) = pages.next() else { return Ok(()) };
    // Not rayon's global pool, whose threads a forked child would wait for in vain.
    let pool = ThreadPoolBuilder::new().build().map_err(|e| Error::Unavailable(e.to_string()))?;
    let (mut next, mut mapped) = (Some(first), Vec::new());
    while let Some(Ok(page)) = next {
        let before = std::mem::take(&mut mapped);
        next = pool.in_place_scope(|scope| {
            scope.spawn(|_| mapped = page.into_par_iter().map(&map).collect());
            before.into_iter().try_for_each(&mut fold).map(|()| pages.next())
        })?;
    }
    mapped.into_iter().try_for_each(fold)?;
    Ok(next.transpose().map(drop)?)
}

/// The rows in `range`, in pages that are never empty.
pub(crate) fn pages(
    view: &dyn View,
    mut range: Range<u64>,
) -> impl Iterator<Item = Result<Vec<Row>>> {
    std::iter::from_fn(move || {
        let page = (!range.is_empty()).then(|| view.rows(range.clone()))?;
        let Ok(rows) = &page else { return Some(page) };
        let Some(last) = rows.last().map(|row| row.index) else {
            range.start = range.end;
            return None;
        };
        if !range.contains(&last) {
            return Some(Err(Error::Damaged("the records are out of order".into())));
        }
        range.start = last + 1;
        Some(page)
    })
}
