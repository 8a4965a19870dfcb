//! Path patterns, as CODEOWNERS writes them and the settings' rules do too.

use std::collections::HashMap;
use std::iter;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use unicode_normalization::UnicodeNormalization as _;

/// A list of patterns. One that matches a folder matches all that is below it.
#[derive(Debug, Default)]
pub(crate) struct Patterns {
    /// Globs and their positions, by the folder that they start with. A large repository has
    /// thousands, too many to try on every path.
    by_folder: HashMap<String, (GlobSet, Vec<usize>)>,
    targets: Vec<Target>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Target {
    File,
    Folder,
    Either,
}

impl Patterns {
    /// On failure, the position of the pattern at fault and what is wrong with it.
    pub fn new<S: AsRef<str>>(patterns: &[S]) -> Result<Self, (usize, String)> {
        let (mut by_folder, mut targets) = (HashMap::new(), Vec::new());
        for (at, pattern) in patterns.iter().enumerate() {
            let pattern = nfc(pattern.as_ref());
            let pattern =
                pattern.strip_prefix('.').filter(|p| p.starts_with('/')).unwrap_or(&pattern);
            let (body, target) = match pattern.strip_suffix('/') {
                Some("") => ("**", Target::File),
                Some(folder) => (folder, Target::Folder),
                None if pattern.ends_with("/*") => (pattern, Target::File),
                None => (pattern, Target::Either),
            };
            let glob = match body.contains('/') {
                true => body.trim_start_matches('/').to_owned(),
                false => format!("**/{body}"),
            };
            let literal = glob.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
            let folder = literal.rsplit_once('/').map_or("", |(folder, _)| folder);
            let (globs, positions) =
                by_folder.entry(folder.to_owned()).or_insert((GlobSetBuilder::new(), Vec::new()));
            let glob = GlobBuilder::new(&glob).literal_separator(true).build();
            globs.add(glob.map_err(|error| (at, error.kind().to_string()))?);
            positions.push(at);
            targets.push(target);
        }
        let built = by_folder.into_iter().map(|(folder, (globs, positions))| {
            let globs = globs.build().map_err(|error| (positions[0], error.to_string()))?;
            Ok((folder, (globs, positions)))
        });
        Ok(Self { by_folder: built.collect::<Result<_, _>>()?, targets })
    }

    /// The positions of the patterns that match `path`, in order.
    pub fn matching(&self, path: &str) -> Vec<usize> {
        let folders = || path.match_indices('/').map(|(end, _)| &path[..end]);
        let mut found = Vec::new();
        for (globs, positions) in
            iter::once("").chain(folders()).filter_map(|f| self.by_folder.get(f))
        {
            let parts = folders().map(|folder| (folder, Target::Folder));
            for (part, kind) in parts.chain([(path, Target::File)]) {
                let fits = |at: &usize| [kind, Target::Either].contains(&self.targets[*at]);
                found.extend(globs.matches(part).into_iter().map(|at| positions[at]).filter(fits));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

/// The form in which ids are written and compared.
pub(crate) fn nfc(text: &str) -> String {
    if text.is_ascii() { text.into() } else { text.nfc().collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_codeowners() {
        for (pattern, inside, outside) in [
            ("*.pdf", "a/b/c.pdf", "a/pdf"),
            ("hr/", "eu/hr/pay/bands.md", "eu/hr"),
            ("/hr/", "hr/pay/bands.md", "eu/hr/pay.md"),
            ("./hr", "hr/pay.md", "eu/hr/pay.md"),
            ("hr/*", "hr/pay.md", "hr/pay/bands.md"),
            ("hr/pay", "hr/pay/bands.md", "eu/hr/pay/bands.md"),
            ("hr/**", "hr/pay/bands.md", "hrx/pay.md"),
            ("**/pay", "eu/pay/bands.md", "eu/payroll/bands.md"),
            ("cafe\u{301}.md", "café.md", "cafe.md"),
        ] {
            let patterns = Patterns::new(&[pattern]).unwrap();
            assert_eq!(patterns.matching(inside), [0], "{pattern}");
            assert!(patterns.matching(outside).is_empty(), "{pattern}");
        }
    }
}
