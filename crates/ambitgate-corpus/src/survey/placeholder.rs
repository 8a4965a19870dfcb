//! Small files that tools leave in the place of a document whose content is elsewhere.

use std::sync::LazyLock;

use regex::bytes::RegexSet;

/// Git LFS keeps its pointers under 1 KiB, and the others are about as small.
const MAX_POINTER_BYTES: usize = 4096;

/// What each is, and how its content starts.
const POINTERS: [(&str, &str); 6] = [
    ("a Git LFS pointer", r"version \S+/(spec/v1|v/2)\s+(ext-.*\s+)*oid \w+:\w"),
    ("a git-annex pointer", r"((\.\./)*\.git)?/annex/objects/\S+--"),
    ("a git-fat pointer", r"#\$# git-fat [0-9a-f]{40}"),
    ("a git-bigstore pointer", r"bigstore\s+(md5|sha\d+)\s+[0-9a-f]{32}"),
    ("a Xet pointer", r"# xet version \d+\s+filesize"),
    ("a link that was checked out as text", r"XSym\n\d{4}\n|IntxLNK\x01|!<symlink>"),
];

/// Kinds of file that only ever point to their content.
const ENDINGS: [(&str, &[&str]); 2] = [
    ("a DVC pointer", &["dvc"]),
    ("a Google Drive shortcut", &["gdoc", "gsheet", "gslides", "gdraw", "gform"]),
];

/// What the file is, if it is not the document that its name promises.
pub(super) fn kind(source_id: &str, head: &[u8]) -> Option<&'static str> {
    static STARTS: LazyLock<RegexSet> = LazyLock::new(|| {
        let starts = POINTERS.map(|(_, start)| format!(r"(?-u)\A(\xEF\xBB\xBF)?({start})"));
        RegexSet::new(starts).expect("valid patterns")
    });
    let ending = source_id.rsplit_once('.').map_or("", |(_, ending)| ending);
    if head.starts_with(b"\0GITCRYPT\0") {
        Some("locked by git-crypt")
    } else if let Some((kind, _)) = ENDINGS.iter().find(|(_, all)| all.contains(&ending)) {
        Some(kind)
    } else if head.len() <= MAX_POINTER_BYTES {
        STARTS.matches(head).iter().next().map(|at| POINTERS[at].0)
    } else {
        None
    }
}
