//! What the kernel needs beside a program's own file in order to start it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::linux::paths::Found;

/// The kernel reads this much of a `#!` line.
const HEAD: usize = 256;
const PT_INTERP: u32 = 3;

#[derive(Debug, PartialEq)]
pub enum Needs {
    /// The program on a script's `#!` line.
    Interpreter(PathBuf),
    /// An ELF file's dynamic loader.
    Loader(PathBuf),
    Nothing,
}

/// A file that cannot be read needs nothing more, and the kernel will say what is wrong with it.
pub fn needs(program: &Found) -> Needs {
    let Ok(file) = File::open(program.link()) else { return Needs::Nothing };
    let mut head = [0; HEAD];
    let length = file.read_at(&mut head, 0).unwrap_or(0);
    match &head[..length] {
        [b'#', b'!', line @ ..] => {
            let line = line.split(|byte| matches!(byte, b'\n' | 0)).next().unwrap_or_default();
            let mut words = line.split(|byte| matches!(byte, b' ' | b'\t'));
            words
                .find(|word| !word.is_empty())
                .map_or(Needs::Nothing, |word| Needs::Interpreter(path(word)))
        }
        // 64-bit and little-endian, as the filter allows no other kind to run.
        [0x7f, b'E', b'L', b'F', 2, 1, ..] => {
            loader(&file, &head).map_or(Needs::Nothing, Needs::Loader)
        }
        _ => Needs::Nothing,
    }
}

fn loader(file: &File, head: &[u8]) -> Option<PathBuf> {
    const ENTRY: usize = 56;
    let word = |bytes: &[u8], at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let count = u16::from_le_bytes(*head.get(56..)?.first_chunk()?);
    let mut table = vec![0; usize::from(count.min(128)) * ENTRY];
    file.read_exact_at(&mut table, word(head, 32)?).ok()?;
    let entry = table.chunks(ENTRY).find(|entry| entry.starts_with(&PT_INTERP.to_le_bytes()))?;
    let mut name = vec![0; word(entry, 32)?.min(4096) as usize];
    file.read_exact_at(&mut name, word(entry, 8)?).ok()?;
    name.split(|byte| *byte == 0).next().map(path)
}

fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Whether two files have the same bytes.
pub fn is_copy(program: &Found, original: &Path) -> bool {
    let compare = || -> std::io::Result<bool> {
        if original.metadata()?.len() != program.stat.st_size.cast_unsigned() {
            return Ok(false);
        }
        let mut one = BufReader::new(File::open(program.link())?);
        let mut other = BufReader::new(File::open(original)?);
        loop {
            let (these, those) = (one.fill_buf()?, other.fill_buf()?);
            let length = these.len().min(those.len());
            if length == 0 || these[..length] != those[..length] {
                return Ok(length == 0);
            }
            one.consume(length);
            other.consume(length);
        }
    };
    compare().unwrap_or(false)
}
