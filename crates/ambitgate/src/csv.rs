//! CSV for a spreadsheet.

use ambitgate_core::text::Printable;

/// One line of CSV in which a spreadsheet finds no formula and a terminal no command.
///
/// Every cell is quoted, since a spreadsheet may split at semicolons instead of commas.
pub fn csv_line<S: AsRef<str>>(cells: impl IntoIterator<Item = S>) -> String {
    const FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let cells = cells.into_iter().map(|cell| {
        let text = Printable(cell.as_ref()).to_string();
        // As a number, the id `007` or `1e5` would come back as another.
        let is_number = text.contains(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok();
        let mark = if is_number || text.trim_start().starts_with(FORMULA) { "'" } else { "" };
        format!("\"{mark}{}\"", text.replace('"', "\"\""))
    });
    cells.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_in_csv() {
        let line = csv_line(["=1+1", " @team", "a\";b", "007", "\t=2\n", "a.md", ""]);
        assert_eq!(line, r#""'=1+1","' @team","a"";b","'007","\t=2\n","a.md","""#);
    }
}
