//! Registers saved as xlsx.

use std::io::{Cursor, Write as _};

use zip::write::SimpleFileOptions;

use crate::register::{CLEAN, with_register};
use crate::{assert_has, mistyped};

const OFFICE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

/// A sheet's XML from CSV without quotes. A number becomes a cell formatted as a date.
fn sheet(csv: &str, after: &str) -> String {
    let rows = csv.lines().zip(1..).map(|(line, row)| {
        let cells = line.split(',').zip('B'..).filter(|(text, _)| !text.is_empty());
        let cells = cells.map(|(text, column)| match text.parse::<f64>() {
            Ok(_) => format!(r#"<c r="{column}{row}" s="1"><v>{text}</v></c>"#),
            Err(_) => format!(r#"<c r="{column}{row}" t="inlineStr"><is><t>{text}</t></is></c>"#),
        });
        format!(r#"<row r="{row}">{}</row>"#, cells.collect::<String>())
    });
    format!("<worksheet><sheetData>{}</sheetData>{after}</worksheet>", rows.collect::<String>())
}

/// The sheets are named `S0`, `S1` and so on.
fn workbook(properties: &str, sheets: &[String]) -> Vec<u8> {
    let relation = |id: &str, kind, target: &str| {
        format!(r#"<Relationship Id="{id}" Type="{OFFICE}/{kind}" Target="{target}"/>"#)
    };
    let (mut names, mut relations) = (String::new(), relation("s", "styles", "styles.xml"));
    let mut parts = Vec::new();
    for (at, sheet) in sheets.iter().enumerate() {
        names += &format!(r#"<sheet name="S{at}" sheetId="{}" r:id="r{at}"/>"#, at + 1);
        relations += &relation(&format!("r{at}"), "worksheet", &format!("worksheets/{at}.xml"));
        parts.push((format!("xl/worksheets/{at}.xml"), sheet.clone()));
    }
    let root = relation("w", "officeDocument", "xl/workbook.xml");
    let book = format!(r#"<workbookPr {properties}/><sheets>{names}</sheets>"#);
    let styles = r#"<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>"#;
    parts.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        ("xl/workbook.xml".into(), format!(r#"<workbook xmlns:r="{OFFICE}">{book}</workbook>"#)),
        (
            "xl/_rels/workbook.xml.rels".into(),
            format!("<Relationships>{relations}</Relationships>"),
        ),
        ("xl/styles.xml".into(), format!("<styleSheet>{styles}</styleSheet>")),
    ]);
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_workbook_gives_the_same_manifest_as_csv() {
    let clean = with_register(CLEAN).release();
    let titled = sheet(&format!("Documents\n\n{CLEAN}"), "");
    let far_cell = r#"<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>"#;
    for book in [
        workbook("", &[sheet("Read me first", ""), titled.clone()]),
        workbook("", &[titled.replace("</sheetData>", far_cell)]),
        workbook("", &[sheet(&CLEAN.replace("2026-03-02", "46083.75"), "")]),
        workbook(r#"date1904="1""#, &[sheet(&CLEAN.replace("2026-03-02", "44621"), "")]),
    ] {
        assert!(with_register(book).release().manifest() == clean.manifest());
    }
}

#[test]
fn a_merged_cell_speaks_for_each_of_its_rows() {
    let rows = "Path,Status\nhr/leave.md,Archived\nhr/pay.md,\nold.md,";
    let merged = sheet(rows, r#"<mergeCells><mergeCell ref="C2:C3"/></mergeCells>"#);
    let expected = ["hr/leave.md: archived", "hr/pay.md: archived", "old.md: no_owner"];
    assert_eq!(with_register(workbook("", &[merged])).outcome(), expected);
}

#[test]
fn of_two_registers_in_a_workbook_one_must_be_named() {
    let sheets = [sheet(CLEAN, ""), sheet(&CLEAN.replace("Finance", "Payroll"), "")];
    let mut corpus = with_register(workbook("", &sheets));
    assert_has(&corpus.failure(), &["`S0`, `S1`", "`--sheet`"]);
    corpus.options.sheet = Some("S1".into());
    assert_eq!(corpus.source("hr/pay.md").owner, "Payroll");
    corpus.options.sheet = Some("S2".into());
    assert_has(&corpus.failure(), &["no sheet `S2`", "`S0`, `S1`"]);
}

#[test]
fn a_damaged_register_is_read_or_refused_by_name() {
    let (corpus, mut chance) = (with_register(""), fastrand::Rng::with_seed(2));
    let merges = r#"<mergeCells><mergeCell ref="C3:C4"/></mergeCells>"#;
    let xml = sheet(&CLEAN.replace("2026-03-02", "46083"), merges);
    for _ in 0..300 {
        let book = workbook("", &[mistyped(&xml, &mut chance)]);
        for bytes in [book, mistyped(CLEAN, &mut chance).into_bytes()] {
            match corpus.write("../register", bytes).try_survey() {
                Ok(survey) => assert!(survey.sources().len() + survey.excluded().len() >= 3),
                Err(error) => assert_has(&error.to_string(), &["register: "]),
            }
        }
    }
}
