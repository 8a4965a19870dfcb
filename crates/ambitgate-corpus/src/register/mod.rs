//! The register: a table with a row for each source, kept outside the sources themselves.

mod delimited;
mod header;
mod table;
mod workbook;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ambitgate_core::text::{Printable, decode, quote};
use jiff::Span;
use jiff::civil::date;

use self::header::{Column, Header};
use self::table::Row;
use crate::error::quote_all;
use crate::patterns::nfc;
use crate::stated::settings::Settings;
use crate::stated::{Field, Reading, Stated, Value};
use crate::{Error, Options, input};

const BYTES: u64 = 256 << 20;
/// Found at the corpus root without being named.
const USUAL_NAMES: [&str; 2] = ["register.csv", "register.xlsx"];
const NEEDS: &str = "a register needs a header with `Path` (or `Id`) and a column such as \
    `Owner`, `Status`, `Last Reviewed Date` or `Next Review Date`";

#[derive(Debug, Default)]
pub(crate) struct Register {
    /// By source id.
    pub entries: BTreeMap<String, Entry>,
    /// Files that are registers, and so are not sources.
    pub files: Vec<PathBuf>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub row: usize,
    pub stated: Stated,
    /// The row may stand for something that is not a file.
    pub has_id: bool,
}

impl Register {
    /// The register that the options or the settings name, else the one at the root, if any.
    pub fn find(root: &Path, options: &Options, settings: &Settings) -> Result<Self, Error> {
        let sheet = options.sheet.as_deref().or(settings.sheet.as_deref());
        let read = |path: &Path| Self::parse(path, &input::read(path, BYTES)?, sheet, settings);
        let configured = settings.register.as_ref().map(|path| root.join(path));
        let usual = usual_files(root)?;

        if let Some(named) = options.register.as_ref().or(configured.as_ref()) {
            let headless = || Error::input(named, "has no header", NEEDS);
            let mut register = read(named)?.ok_or_else(headless)?;
            let itself = named.canonicalize().unwrap_or_default();
            let others = usual.iter().filter(|p| **p != itself && !matches!(read(p), Ok(None)));
            register.files.extend(others.chain(&configured).cloned());
            return Ok(register);
        }
        let (mut found, mut notes) = (None, Vec::new());
        for path in &usual {
            let name = quote(&path.file_name().unwrap_or_default().to_string_lossy());
            match (read(path)?, &found) {
                (None, _) => notes.push(format!("{name} is taken for a document: {NEEDS}")),
                (register, None) => found = register,
                (Some(_), Some(_)) => {
                    let help = "choose one with `--register`, or `register` in ambitgate.toml";
                    return Err(Error::input(path, "is a second register", help));
                }
            }
        }
        let mut register = found.unwrap_or_default();
        register.notes.extend(notes);
        Ok(register)
    }

    /// `None` if the file has no register's header.
    pub fn parse(
        path: &Path,
        bytes: &[u8],
        sheet: Option<&str>,
        settings: &Settings,
    ) -> Result<Option<Self>, Error> {
        let refuse = |(problem, help)| Error::input(path, problem, help);
        if decode(bytes).is_ok_and(|text| text.trim().is_empty()) {
            // Passed over, a failed export would let in every draft that the register held back.
            return Err(Error::input(path, "is empty", "export it again, or remove it"));
        }
        let rows = table::read(bytes, sheet).map_err(refuse)?;
        let Some((at, mut header)) = Header::find(&rows) else { return Ok(None) };
        header.check().map_err(refuse)?;
        let (heading, body) = (&rows[at].cells, &rows[at + 1..]);
        header.find_statuses(body, &settings.vocabulary);

        let mut register = Self { files: vec![path.into()], ..Self::default() };
        if !header.unread.is_empty() {
            let unread = quote_all(header.unread.iter().map(|(_, name)| name));
            register.notes.push(format!("the register's columns {unread} are not read"));
        }
        let hints = Vec::from_iter(header.columns.iter().filter(|it| it.key.field.is_hint()));
        if !hints.is_empty() {
            let hints = quote_all(hints.iter().map(|column| &column.name));
            let note =
                format!("the register's columns {hints} can mark a row as draft or archived");
            register.notes.push(note);
        }
        let orders: Vec<_> =
            header.columns.iter().map(|column| column.order(settings.date_order, body)).collect();
        for row @ Row { number, .. } in body.iter().filter(|row| row.cells != *heading) {
            let mut stated = Stated::default();
            for (column, &order) in header.columns.iter().zip(&orders) {
                let place = &format_args!("register row {number}, `{}`", Printable(&column.name));
                let reading = Reading { vocabulary: &settings.vocabulary, order, place };
                stated.take(column.key.field, &Value::Text(spelled_out(column, row)), reading);
            }
            register.add(&header, row, stated);
        }
        Ok(Some(register))
    }

    fn add(&mut self, header: &Header, row: &Row, mut stated: Stated) {
        let number = row.number;
        let (source_id, has_id) = match [Field::Path, Field::Id].map(|f| header.cell(f, row)) {
            // `wiki:123` or a URL, but not `C:\`.
            [Some(id), _] if id.find(':').is_some_and(|at| at > 1) => (nfc(id), true),
            [Some(path), _] => {
                let path = path.replace('\\', "/");
                let parts: Vec<_> = path.split('/').filter(|p| !matches!(*p, "" | ".")).collect();
                (nfc(&parts.join("/")), false)
            }
            [None, id] => (nfc(id.unwrap_or_default()), true),
        };
        if source_id.is_empty() {
            if stated != Stated::default() {
                self.notes.push(format!("register row {number} names no source"));
            }
            return;
        }
        if header.width.is_some_and(|width| row.end() > width) {
            let problem = "has more cells than the header; quote a value that holds the separator";
            stated.fault = Stated::faulty(format!("register row {number}: {problem}")).fault;
        }
        let entry = Entry { row: number, stated, has_id };
        match self.entries.get_mut(&source_id) {
            Some(earlier) => earlier.repeat(&entry, &source_id),
            None => drop(self.entries.insert(source_id, entry)),
        }
    }
}

impl Entry {
    /// Takes in another row for the same source, which must say the same.
    pub fn repeat(&mut self, other: &Self, source_id: &str) {
        if self.stated != other.stated {
            let (rows, id) = ((self.row.min(other.row), self.row.max(other.row)), quote(source_id));
            let problem = format!("register rows {} and {} disagree about {id}", rows.0, rows.1);
            self.stated.fault = Stated::faulty(problem).fault;
            if other.stated.critical == Some(Ok(true)) {
                self.stated.critical = Some(Ok(true));
            }
        }
    }
}

fn usual_files(root: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = root.read_dir().map_err(Error::io("list", root))?.flatten();
    let is_usual =
        |name: OsString| USUAL_NAMES.iter().any(|usual| name.eq_ignore_ascii_case(usual));
    let usual = entries.filter(|entry| is_usual(entry.file_name())).map(|entry| entry.path());
    let mut files: Vec<_> = usual.filter(|path| path.is_file()).collect();
    files.sort();
    Ok(files)
}

/// A cell, with a bare number replaced by what it means in its column.
fn spelled_out<'a>(column: &Column, row: &'a Row) -> Cow<'a, str> {
    let cell = row.cell(column.at);
    match (column.key.field, cell.parse::<f64>()) {
        // A date cell that lost its format is a count of days: here, from 1982 to 2064.
        (Field::Reviewed | Field::Due, Ok(days @ 30_000.0..60_000.0)) => {
            date(1899, 12, 30).saturating_add(Span::new().days(days as i32)).to_string().into()
        }
        (Field::Interval, Ok(_)) if !column.hint.is_empty() => {
            format!("{cell} {}", column.hint).into()
        }
        _ => cell.into(),
    }
}
