//! libpq's password file, `~/.pgpass`.

use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::{fs, io};

use ambitgate_core::text::Printable;

/// The password on the first line that matches the host, port, database and user in `wanted`.
pub fn find(file: &Path, wanted: [&str; 4]) -> Result<Option<String>, String> {
    let unused = |why: &str| format!("{} was not read: {why}", Printable(&file.to_string_lossy()));
    let text = match fs::metadata(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(found) if !found.is_file() => return Err(unused("it is not a plain file")),
        Ok(found) if found.mode() & 0o077 != 0 => return Err(unused("its mode must be 0600")),
        _ => fs::read(file).map_err(|error| unused(&error.to_string()))?,
    };
    let text = String::from_utf8_lossy(&text);
    Ok(text.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for wanted in wanted {
            let (found, rest) = field(line);
            if found != wanted && !line.starts_with("*:") {
                return None;
            }
            line = rest?;
        }
        Some(field(line).0)
    }))
}

/// The first field without its backslashes, and what follows its colon.
fn field(line: &str) -> (String, Option<&str>) {
    let (mut text, mut rest) = (String::new(), line.chars());
    while let Some(next) = rest.next() {
        match next {
            ':' => return (text, Some(rest.as_str())),
            '\\' => text.push(rest.next().unwrap_or('\\')),
            _ => text.push(next),
        }
    }
    (text, None)
}
