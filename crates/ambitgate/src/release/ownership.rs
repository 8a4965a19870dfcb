//! A source's owners are one line of text. This is how that line names several.

/// The owners of a source.
#[derive(Debug)]
pub(crate) struct Ownership {
    pub line: String,
    pub names: Vec<String>,
}

impl Ownership {
    pub fn new(line: &str) -> Self {
        Self { line: line.into(), names: owner_names(line).into_iter().map(Into::into).collect() }
    }
}

/// Each owner that `line` names, once.
///
/// Semicolons separate owners. In a line that has none, so do commas, unless the line reads as one
/// person, like `Doe, Jane`. Spaces separate only handles and mail addresses.
pub fn owner_names(line: &str) -> Vec<&str> {
    let parts = match line {
        _ if line.contains(';') => Vec::from_iter(line.split(';')),
        _ if is_surname_first(line) => vec![line],
        _ => Vec::from_iter(line.split(',')),
    };
    let mut names = Vec::new();
    for part in parts {
        match part.split_whitespace().all(|word| word.contains('@')) {
            true => names.extend(part.split_whitespace()),
            false => names.push(part.trim()),
        }
    }
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(*name));
    names
}

/// The line from which [`owner_names`] gives `names` back.
pub fn owner_line(names: &[&str]) -> String {
    let line = names.join(", ");
    if names.len() < 2 || owner_names(&line) == names { line } else { names.join("; ") }
}

fn is_surname_first(line: &str) -> bool {
    let Some((surname, given)) = line.split_once(',') else { return false };
    let parts = [surname.trim(), given.trim()];
    // `IT` is a team, and `J.` is an initial.
    let is_name = |part: &&str| {
        part.contains(char::is_uppercase)
            && part.contains(|c: char| c.is_lowercase() || c == '.')
            && !part.contains(['@', ','])
    };
    parts.iter().all(is_name) && parts.iter().any(|part| !part.contains(' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_names_each_owner_and_keeps_a_person_whole() {
        let cases: [(&str, &[&str]); 11] = [
            ("@org/hr, @ann", &["@org/hr", "@ann"]),
            ("@org/hr ann@example.com", &["@org/hr", "ann@example.com"]),
            ("hr,legal, hr", &["hr", "legal"]),
            ("HR, Legal", &["HR", "Legal"]),
            ("Jane Doe, Rick Roe", &["Jane Doe", "Rick Roe"]),
            ("Doe, Jane", &["Doe, Jane"]),
            ("van der Berg, J.", &["van der Berg, J."]),
            ("Doe, Jane; Roe, Rick;", &["Doe, Jane", "Roe, Rick"]),
            ("Jane Doe <jane@example.com>", &["Jane Doe <jane@example.com>"]),
            ("People team", &["People team"]),
            (" , ", &[]),
        ];
        for (line, names) in cases {
            assert_eq!(owner_names(line), names, "{line}");
        }
    }

    #[test]
    fn any_list_comes_back_from_its_line() {
        let all = ["@hr", "Legal", "Finance", "Doe, Jane", "it", "Rick Roe", "a@example.com"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let count = random.usize(1..5);
            let mut names = random.choose_multiple(all, count);
            random.shuffle(&mut names);
            assert_eq!(owner_names(&owner_line(&names)), names);
        }
    }
}
