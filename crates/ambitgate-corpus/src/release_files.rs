//! Which files are a release's.

use std::fs::File;
use std::io::Read as _;
use std::path::Path;

use ambitgate_core::context::files;

/// The files of a release. Where they must be replaced one by one, the gate's three come last.
pub(crate) const FILES: [&str; 5] = [
    files::SOURCES,
    files::PRECEDENCE_POLICY,
    files::FRESHNESS_REPORT,
    files::SIGNATURE,
    files::MANIFEST,
];

/// Whether the files in `folder` that have a release's names are a release's.
pub(crate) fn is_ours(folder: &Path) -> bool {
    let names_schema = |name: &str, schema: &str| {
        let (path, mut head) = (folder.join(name), Vec::new());
        path.is_file()
            && File::open(path).and_then(|file| file.take(4096).read_to_end(&mut head)).is_ok()
            && String::from_utf8_lossy(&head).contains(schema)
    };
    names_schema(files::FRESHNESS_REPORT, "\"ambitgate.freshness-report.")
        || names_schema(files::SOURCES, "\"ambitgate.sources.")
        || names_schema(files::MANIFEST, "\"aidefend.context-governance-release.")
}
