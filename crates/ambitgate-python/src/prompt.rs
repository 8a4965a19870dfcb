//! Which chunks a prompt really holds.
//!
//! Frameworks join, trim, split and truncate chunks on their way to a model. Where that leaves a
//! doubt the chunk counts as sent, since each chunk that is named is checked again.

use std::collections::HashMap;

use memchr::memmem;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

/// This many bytes of letters and digits in a row, about six words, show that part of a chunk is
/// there.
const TILE: usize = 32;

/// The places in `chunks` of those that `prompt` holds whole or in part, in the prompt's order.
///
/// The last `superseded` of them are looked for only in text that the others do not explain, since
/// a page's old version shares most of its words with the new.
#[pyfunction]
#[pyo3(signature = (prompt, chunks, superseded=0))]
pub fn chunks_in(
    py: Python<'_>,
    prompt: PyBackedBytes,
    chunks: Vec<PyBackedBytes>,
    superseded: usize,
) -> Vec<usize> {
    if superseded == 0 && holds_in_order(&prompt, &chunks) {
        return (0..chunks.len()).collect();
    }
    py.detach(|| {
        let mut prompt = letters(&prompt);
        let chunks = Vec::from_iter(chunks.iter().map(|chunk| letters(chunk)));
        let (current, old) = chunks.split_at(chunks.len().saturating_sub(superseded));
        let mut starts = find(&mut prompt, current);
        let old_starts = find(&mut prompt, old).into_iter().zip(old);
        starts.extend(old_starts.map(|(start, chunk)| start.filter(|_| !chunk.is_empty())));
        let mut found = Vec::from_iter((0..chunks.len()).filter(|at| starts[*at].is_some()));
        found.sort_by_key(|at| starts[*at]);
        found
    })
}

/// The usual case, which takes one pass over the prompt.
fn holds_in_order(prompt: &[u8], chunks: &[PyBackedBytes]) -> bool {
    let after = |end: usize, chunk: &PyBackedBytes| {
        // Preparing a search for a whole chunk takes longer than finding its start and comparing.
        let (rest, start) = (&prompt[end..], &chunk[..chunk.len().min(TILE)]);
        let near = memmem::find(rest, start).filter(|_| !chunk.is_empty())?;
        let offset =
            if rest[near..].starts_with(chunk) { near } else { memmem::find(rest, chunk)? };
        Some(end + offset + chunk.len())
    };
    chunks.iter().try_fold(0, after).is_some()
}

/// Spacing and markup do not survive a template, so only the rest is compared.
fn letters(text: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(text);
    String::from_iter(text.chars().filter(|c| c.is_alphanumeric())).into_bytes()
}

/// Where each chunk starts. What whole chunks explain is blanked out of `prompt`.
fn find(prompt: &mut [u8], chunks: &[Vec<u8>]) -> Vec<Option<usize>> {
    let mut explained = vec![false; prompt.len()];
    let mut starts = find_whole(prompt, chunks, &mut explained);
    if starts.contains(&None) {
        find_parts(prompt, chunks, &explained, &mut starts);
    }
    prompt.iter_mut().zip(explained).filter(|(_, known)| *known).for_each(|(byte, _)| *byte = 0);
    starts
}

fn find_whole(prompt: &[u8], chunks: &[Vec<u8>], explained: &mut [bool]) -> Vec<Option<usize>> {
    let mut end = 0;
    let start = |chunk: &Vec<u8>| {
        if chunk.is_empty() {
            // An image, which leaves no trace in the text.
            return Some(prompt.len());
        }
        // Chunks mostly come in order, and then the prompt is read once and not once for each.
        let next = memmem::find(&prompt[end..], chunk).map(|offset| end + offset);
        let start = next.or_else(|| memmem::find(prompt, chunk))?;
        end = start + chunk.len();
        explained[start..end].fill(true);
        Some(start)
    };
    chunks.iter().map(start).collect()
}

/// Skips what whole chunks explain, or a chunk would be named for its overlap with a neighbour.
fn find_parts(prompt: &[u8], chunks: &[Vec<u8>], explained: &[bool], starts: &mut [Option<usize>]) {
    let mut tiles = HashMap::<&[u8], Vec<usize>>::new();
    for (at, chunk) in chunks.iter().enumerate().filter(|(at, _)| starts[*at].is_none()) {
        for tile in chunk.chunks_exact(TILE).chain(chunk.rchunks_exact(TILE).take(1)) {
            tiles.entry(tile).or_default().push(at);
        }
    }
    for (start, window) in prompt.windows(TILE).enumerate() {
        if !explained[start + TILE / 2] {
            for at in tiles.remove(window).into_iter().flatten() {
                starts[at].get_or_insert(start);
            }
        }
    }
}
