//! libpq's connection service file. It looks like INI, but has no quoting, and no comment after a
//! value.

use std::path::PathBuf;
use std::{fs, io};

use ambitgate_core::text::{Printable, quote};

/// The keywords and values of the service `name`, from the first of `files` that has it.
pub fn find(name: &str, files: &[PathBuf]) -> Result<Vec<(String, String)>, String> {
    let (heading, shown) =
        (format!("[{name}]"), |file: &PathBuf| Printable(&file.to_string_lossy()).to_string());
    for file in files {
        let text = match fs::read_to_string(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            text => text.map_err(|error| format!("cannot read {}: {error}", shown(file)))?,
        };
        let mut lines = (1..).zip(text.lines().map(str::trim));
        if lines.any(|(_, line)| line.starts_with(&heading)) {
            return (lines.take_while(|(_, line)| !line.starts_with('[')))
                .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
                .map(|(number, line)| match line.split_once('=') {
                    Some((name, value)) if name != "service" && !name.starts_with("ldap") => {
                        Ok((name.into(), value.into()))
                    }
                    _ => Err(format!(
                        "line {number} of {} must be keyword=value, and no service or LDAP lookup",
                        shown(file)
                    )),
                })
                .collect();
        }
    }
    let files = Vec::from_iter(files.iter().map(shown));
    Err(format!("there is no service {} in {}", quote(name), files.join(" or ")))
}
