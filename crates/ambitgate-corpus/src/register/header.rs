//! Finds a register's header, and works out what each column holds.

use std::collections::BTreeMap;

use ambitgate_core::text::quote;

use super::table::{Problem, Row};
use crate::DateOrder;
use crate::dates::Written;
use crate::stated::{Field, Key, Vocabulary, fold};

/// The header is among this many rows at the top.
pub(super) const TITLE_ROWS: usize = 100;
/// What a column holds is told from this many rows.
const SAMPLED_ROWS: usize = 10_000;

#[derive(Debug)]
pub(super) struct Header {
    /// Those that are read, the stronger spelling of a field first.
    pub columns: Vec<Column>,
    /// The position and the heading of each of the others.
    pub unread: Vec<(usize, String)>,
    pub width: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Column {
    pub at: usize,
    pub name: String,
    pub key: Key,
    /// What the heading has in brackets: `dd/mm/yyyy`, `months`.
    pub hint: String,
}

impl Header {
    /// The first row that names the source's column and another, and its position.
    pub fn find(rows: &[Row]) -> Option<(usize, Self)> {
        let names_source = |column: &Column| matches!(column.key.field, Field::Path | Field::Id);
        let headers = rows.iter().take(TITLE_ROWS).map(Self::of).enumerate();
        let mut headers = headers.filter(|(_, header)| header.columns.iter().any(names_source));
        headers.find_map(|(at, mut header)| {
            if header.columns.iter().all(names_source) {
                let below = &rows[at + 1..rows.len().min(at + TITLE_ROWS)];
                header.find_statuses(below, &Vocabulary::default());
            }
            (!header.columns.iter().all(names_source)).then_some((at, header))
        })
    }

    fn of(row: &Row) -> Self {
        let mut header = Self { columns: Vec::new(), unread: Vec::new(), width: row.width };
        for &(at, ref name) in &row.cells {
            let (title, hint) = name.split_once(['(', '[']).unwrap_or((name, ""));
            match Key::of_column(title) {
                Some(key) => {
                    header.columns.push(Column { at, name: name.clone(), key, hint: fold(hint) });
                }
                None => header.unread.push((at, name.clone())),
            }
        }
        header.columns.sort_by_key(|column| column.key.rank);
        header
    }

    /// Reads as a hint each column, whatever its heading, that has mostly words for a status.
    pub fn find_statuses(&mut self, rows: &[Row], vocabulary: &Vocabulary) {
        let mut lead = BTreeMap::<usize, i64>::new();
        for (at, cell) in rows.iter().take(SAMPLED_ROWS).flat_map(|row| &row.cells) {
            *lead.entry(*at).or_default() += if vocabulary.status(cell).is_ok() { 1 } else { -1 };
        }
        let found = self.unread.extract_if(.., |(at, _)| lead.get(at) > Some(&0));
        let key = Key::STATUS_HINT;
        self.columns.extend(found.map(|(at, name)| Column { at, name, key, hint: String::new() }));
    }

    /// Refuses headings that leave it open what a row says.
    pub fn check(&self) -> Result<(), Problem> {
        for (at, column) in self.columns.iter().enumerate() {
            if !column.key.field.is_hint()
                && self.columns[..at].iter().any(|it| it.key == column.key)
            {
                let problem = format!("has two columns named {}", quote(&column.name));
                return Err((problem, "rename or remove one of them"));
            }
        }
        let dated = self.has(Field::Reviewed) && self.has(Field::Due);
        match self.columns.iter().find(|c| !dated && c.key.field == Field::ReviewedOrDue) {
            Some(Column { name, .. }) => Err((
                format!("the column {} could be the last review or the next", quote(name)),
                "rename it `Last Reviewed Date` or `Next Review Date`",
            )),
            None => Ok(()),
        }
    }

    fn has(&self, field: Field) -> bool {
        self.columns.iter().any(|column| column.key.field == field)
    }

    /// The first cell of a row that states `field`.
    pub fn cell<'a>(&self, field: Field, row: &'a Row) -> Option<&'a str> {
        let columns = self.columns.iter().filter(|column| column.key.field == field);
        columns.map(|column| row.cell(column.at)).find(|cell| !cell.is_empty())
    }
}

impl Column {
    /// The order of day and month: by the heading, else by the setting, else by the column's own
    /// dates if those that prove an order all agree.
    pub fn order(&self, setting: Option<DateOrder>, rows: &[Row]) -> Option<DateOrder> {
        let by_heading = match self.hint.trim_end_matches('y') {
            "ddmm" | "dm" => Some(DateOrder::DayFirst),
            "mmdd" | "md" => Some(DateOrder::MonthFirst),
            _ => self.key.order,
        };
        by_heading.or(setting).or_else(|| {
            let is_date = matches!(self.key.field, Field::Reviewed | Field::Due);
            let dates = rows.iter().take_while(|_| is_date).map(|row| row.cell(self.at));
            let mut proofs = dates.filter_map(|cell| Written::parse(cell)?.proves());
            proofs.next().filter(|&first| proofs.all(|proof| proof == first))
        })
    }
}
