//! A register saved as xlsx.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};

use ambitgate_core::text::{quote, shorten};
use calamine::{DataRef, Reader as _, SheetType, SheetVisible, Xlsx};
use quick_xml::events::Event;
use zip::ZipArchive;

use super::header::Header;
use super::table::{Problem, Row, check_cells};
use crate::error::quote_all;

/// How many times its size a workbook may grow to. A sheet's XML packs to about a tenth.
const EXPANSION: u64 = 100;
/// What any workbook may grow to, however small it is.
const MIN_ROOM: u64 = 32 << 20;
/// The XML of a sheet with every row in use takes about half of this.
const MAX_ROOM: u64 = 1 << 30;
/// Excel allows 65,490 cell formats, and the reader keeps about this much for each.
const FORMAT_BYTES: u64 = 512;
const ALL_FORMATS_BYTES: u64 = 256 << 20;
/// The reader looks through all the sheets to find each one.
const MAX_SHEETS: usize = 10_000;
/// A sheet's part is read twice, for its cells and for its merges.
const MAX_VISITS: u8 = 8;

pub(super) fn read(bytes: &[u8], wanted: Option<&str>) -> Result<Vec<Row>, Problem> {
    const CHOOSE: &str = "name the register's sheet with `--sheet`, or `sheet` in ambitgate.toml";
    let room = (bytes.len() as u64 * EXPANSION).clamp(MIN_ROOM, MAX_ROOM);
    check_parts(bytes, room)?;
    let mut book = Xlsx::new(Metered { bytes: Cursor::new(bytes), visits: HashMap::new() })
        .map_err(damaged)?;
    if book.sheets_metadata().len() > MAX_SHEETS {
        return Err((format!("has more than {MAX_SHEETS} sheets"), "save it as CSV UTF-8"));
    }
    let sheets = book.sheets_metadata().to_vec();
    if let Some(wanted) = wanted.filter(|wanted| !sheets.iter().any(|s| s.name == *wanted)) {
        let names = quote_all(sheets.iter().map(|sheet| &sheet.name));
        return Err((format!("has no sheet {}, only {names}", quote(wanted)), CHOOSE));
    }
    let (mut found, mut tally) = (Vec::new(), Tally { cells: 0, room });
    for sheet in sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        if wanted.map_or(sheet.visible == SheetVisible::Visible, |wanted| sheet.name == wanted) {
            let rows = worksheet(&mut book, &sheet.name, &mut tally)?;
            found.extend(Header::find(&rows).is_some().then_some((&sheet.name, rows)));
        }
    }
    if found.len() > 1 {
        let names = quote_all(found.iter().map(|(name, _)| name));
        return Err((format!("the sheets {names} each look like a register"), CHOOSE));
    }
    Ok(found.pop().map(|(_, rows)| rows).unwrap_or_default())
}

/// The reader takes a workbook's strings and styles into memory as it opens it. No part is read
/// past the size that it declares.
fn check_parts(workbook: &[u8], mut room: u64) -> Result<(), Problem> {
    let mut parts = ZipArchive::new(Cursor::new(workbook)).map_err(damaged)?;
    for at in 0..parts.len() {
        let part = parts.by_index_raw(at).map_err(damaged)?;
        room = room.checked_sub(part.size()).ok_or_else(too_large)?;
        let is_styles = part.name_raw().to_ascii_lowercase().ends_with(b"styles.xml");
        drop(part);
        if is_styles {
            check_styles(parts.by_index(at).map_err(damaged)?)?;
        }
    }
    Ok(())
}

/// The reader gives each cell format its own copy of a font's name and a number format.
fn check_styles(part: impl Read) -> Result<(), Problem> {
    let mut xml = quick_xml::Reader::from_reader(BufReader::new(part));
    xml.config_mut().check_end_names = false;
    let (mut buffer, mut formats, mut longest) = (Vec::new(), 0, 0);
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Start(tag) | Event::Empty(tag) => {
                formats += u64::from(tag.local_name().as_ref() == "xf");
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
        longest = longest.max(buffer.len() as u64);
        if formats * (FORMAT_BYTES + longest) > ALL_FORMATS_BYTES {
            return Err(("has too many cell formats".into(), "save it as CSV UTF-8"));
        }
    }
}

/// A workbook's bytes, of which no part can be read again and again. Any number of sheets can name
/// one part, whose size is counted once, and the reader does not tell which part a sheet names.
struct Metered<'a> {
    bytes: Cursor<&'a [u8]>,
    visits: HashMap<u64, u8>,
}

impl Read for Metered<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(into)
    }
}

impl Seek for Metered<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if let SeekFrom::Start(place) = to {
            let visits = self.visits.entry(place).or_default();
            if *visits == MAX_VISITS {
                return Err(io::Error::other("several sheets are stored in one part"));
            }
            *visits += 1;
        }
        self.bytes.seek(to)
    }
}

fn worksheet(
    book: &mut Xlsx<Metered<'_>>,
    name: &str,
    tally: &mut Tally,
) -> Result<Vec<Row>, Problem> {
    let mut rows = BTreeMap::new();
    let mut reader = book.worksheet_cells_reader(name).map_err(damaged)?;
    while let Some(cell) = reader.next_cell().map_err(damaged)? {
        let ((at, column), text) = (cell.get_position(), cell_text(cell.get_value()));
        if !text.is_empty() {
            let empty = Row { number: at as usize + 1, cells: Vec::new(), width: None };
            tally.put(rows.entry(at).or_insert(empty), column, text)?;
        }
    }
    drop(reader);
    // A cell merged down several rows is stored in the first and read by people in all.
    let merges = book.merge_cells_by_sheet_name(name).map_err(damaged)?;
    for merge in merges.iter().filter(|merge| merge.start.0 < merge.end.0) {
        let (top, column) = merge.start;
        let text = rows.get(&top).map_or("", |row| row.cell(column as usize)).to_owned();
        if !text.is_empty() {
            let mut below = rows.range_mut(top + 1..=merge.end.0);
            below.try_for_each(|(_, row)| tally.put(row, column, text.clone()))?;
        }
    }
    Ok(rows.into_values().collect())
}

/// What the cells have taken so far. One shared string or merged cell can fill any number of them.
struct Tally {
    cells: usize,
    room: u64,
}

impl Tally {
    fn put(&mut self, row: &mut Row, column: u32, text: String) -> Result<(), Problem> {
        let (column, bytes) = (column as usize, size_of::<(usize, String)>() + text.len());
        self.cells += 1 + column.saturating_sub(row.end());
        check_cells(self.cells)?;
        self.room = self.room.checked_sub(bytes as u64).ok_or_else(too_large)?;
        row.set(column, text);
        Ok(())
    }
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

fn too_large() -> Problem {
    let problem = format!("unpacks to more than {EXPANSION} times its size, or more than 1 GiB");
    (problem, "save it as CSV UTF-8")
}

fn damaged(error: impl Display) -> Problem {
    let problem = format!("is not a readable xlsx workbook: {}", shorten(&error.to_string(), 300));
    (problem, "save it again as xlsx or as CSV UTF-8")
}
