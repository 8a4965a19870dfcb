//! A CSV file or an xlsx workbook as rows of text.

use std::fmt::Display;
use std::io::Cursor;

use ambitgate_core::text::{self, quote};
use calamine::{DataRef, Reader as _, SheetType, SheetVisible, Xlsx};
use zip::ZipArchive;

use super::header::{Header, TITLE_ROWS};
use crate::error::quote_all;

/// Cells, counting the empty ones before the last of each row.
const CELLS: usize = 50_000_000;
/// The XML of a sheet with every row in use takes about half of this.
const UNPACKED_BYTES: u64 = 1 << 30;

/// A row, and its line or its number in the sheet.
pub(super) type Row = (usize, Vec<String>);

/// What is wrong with a register, and the remedy.
pub(super) type Problem = (String, &'static str);

/// The rows of the table that has a register's header; none if there is no such table.
pub(super) fn read(bytes: &[u8], sheet: Option<&str>) -> Result<Vec<Row>, Problem> {
    match bytes {
        [b'P', b'K', 3, 4, ..] => workbook(bytes, sheet),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Err((
            "is an old or password-protected workbook".into(),
            "save it as xlsx without a password, or as CSV UTF-8",
        )),
        _ => delimited(bytes),
    }
}

fn delimited(bytes: &[u8]) -> Result<Vec<Row>, Problem> {
    /// Added as a last line. A quote that is never closed swallows it, with every row between.
    const END: &str = "\0";
    let text = text::decode(bytes)
        .map_err(|_| ("is not UTF-8 text".into(), "save it as CSV UTF-8, or as xlsx"))?;
    let text = format!("{}\n{END}", text.replace("\r\n", "\n").replace('\r', "\n"));
    // Before any row is read, since one row may have them all.
    count(
        &mut 0,
        text.bytes().filter(|b| matches!(b, b'|' | b'\t' | b';' | b',' | b'\n')).count(),
    )?;
    let columns = |separator: &u8| {
        let top: Vec<_> = rows(&text, *separator).take(TITLE_ROWS).collect();
        Header::find(&top).map(|(_, header)| header.columns.len())
    };
    let separator = b"|\t;,".iter().copied().max_by_key(columns).filter(|s| columns(s).is_some());
    let Some(separator) = separator else { return Ok(Vec::new()) };

    let mut all: Vec<_> = rows(&text, separator).collect();
    match all.pop() {
        Some((line, cells)) if cells != [END] => {
            Err((format!("row {line}: a quote is never closed"), "close it, or write it as \"\""))
        }
        _ => Ok(all),
    }
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(separator);
    // Flexible records of valid text, read from memory, cannot fail.
    reader.from_reader(text.as_bytes()).into_records().flatten().map(|record| {
        let position = record.position().map_or((0, 0), |at| (at.line(), at.byte()));
        // The position is that of the empty lines before the record.
        let skipped = text.bytes().skip(position.1 as usize).take_while(|&b| b == b'\n').count();
        (position.0 as usize + skipped, record.iter().map(unquote).collect())
    })
}

/// A quote after a space, as in `a, "b"`, is not the reader's to remove.
fn unquote(cell: &str) -> String {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).into()
}

fn workbook(bytes: &[u8], wanted: Option<&str>) -> Result<Vec<Row>, Problem> {
    const CHOOSE: &str = "name the register's sheet with `--sheet`, or `sheet` in ambitgate.toml";
    refuse_huge_contents(bytes)?;
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let sheets = book.sheets_metadata().to_vec();
    if let Some(wanted) = wanted.filter(|wanted| !sheets.iter().any(|s| s.name == *wanted)) {
        let names = quote_all(sheets.iter().map(|sheet| &sheet.name));
        return Err((format!("has no sheet {}, only {names}", quote(wanted)), CHOOSE));
    }
    let (mut found, mut cells) = (Vec::new(), 0);
    for sheet in sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        if wanted.map_or(sheet.visible == SheetVisible::Visible, |wanted| sheet.name == wanted) {
            let rows = worksheet(&mut book, &sheet.name, &mut cells)?;
            found.extend(Header::find(&rows).is_some().then_some((&sheet.name, rows)));
        }
    }
    if found.len() > 1 {
        let names = quote_all(found.iter().map(|(name, _)| name));
        return Err((format!("the sheets {names} each look like a register"), CHOOSE));
    }
    Ok(found.pop().map(|(_, rows)| rows).unwrap_or_default())
}

/// The reader keeps a workbook's strings in memory, and a small file can unpack to gigabytes. No
/// part is read past the size that it declares.
fn refuse_huge_contents(workbook: &[u8]) -> Result<(), Problem> {
    let mut parts = ZipArchive::new(Cursor::new(workbook)).map_err(damaged)?;
    let mut unpacked = 0_u64;
    for at in 0..parts.len() {
        unpacked = unpacked.saturating_add(parts.by_index_raw(at).map_err(damaged)?.size());
    }
    if unpacked > UNPACKED_BYTES {
        return Err(("unpacks to more than the limit of 1 GiB".into(), "save it as CSV UTF-8"));
    }
    Ok(())
}

/// Reads cell by cell: as a dense range, one stray cell far away would cost gigabytes.
fn worksheet(
    book: &mut Xlsx<Cursor<&[u8]>>,
    name: &str,
    cells: &mut usize,
) -> Result<Vec<Row>, Problem> {
    let merges = book.merge_cells_by_sheet_name(name).map_err(damaged)?;
    let mut rows = std::collections::BTreeMap::<usize, Vec<String>>::new();
    let mut put = |row: &mut Vec<String>, column: usize, text: String| {
        count(cells, 1 + column.saturating_sub(row.len()) + text.len() / 32)?;
        row.resize(row.len().max(column + 1), String::new());
        row[column] = text;
        Ok::<_, Problem>(())
    };
    let mut reader = book.worksheet_cells_reader(name).map_err(damaged)?;
    while let Some(cell) = reader.next_cell().map_err(damaged)? {
        let ((row, column), text) = (cell.get_position(), cell_text(cell.get_value()));
        if !text.is_empty() {
            put(rows.entry(row as usize + 1).or_default(), column as usize, text)?;
        }
    }
    // A cell merged down several rows is stored in the first and read by people in all.
    for merge in merges.iter().filter(|merge| merge.start.0 < merge.end.0) {
        let (top, column) = (merge.start.0 as usize + 1, merge.start.1 as usize);
        let Some(text) = rows.get(&top).and_then(|row| row.get(column)).cloned() else { continue };
        for (_, row) in rows.range_mut(top + 1..=merge.end.0 as usize + 1) {
            put(row, column, text.clone())?;
        }
    }
    Ok(rows.into_iter().collect())
}

fn cell_text(cell: &DataRef<'_>) -> String {
    /// The day after 9999-12-31 in the earlier of Excel's two calendars.
    const DAYS: f64 = 2_958_466.0;
    match cell {
        DataRef::Empty => String::new(),
        DataRef::SharedString(text) => text.trim().into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.trim().into()
        }
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::Error(error) => error.to_string(),
        DataRef::DateTime(date) if date.is_datetime() && (1.0..DAYS).contains(&date.as_f64()) => {
            let (year, month, day, ..) = date.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02}")
        }
        DataRef::DateTime(other) => other.as_f64().to_string(),
    }
}

fn count(cells: &mut usize, more: usize) -> Result<(), Problem> {
    *cells += more;
    if *cells > CELLS {
        return Err((format!("is past the limit of {CELLS} cells"), "remove what is not needed"));
    }
    Ok(())
}

fn damaged(error: impl Display) -> Problem {
    (format!("is not a readable xlsx workbook: {error}"), "save it again as xlsx or as CSV UTF-8")
}
