//! Runs generated lines in bash itself, among programs that only note their own names. Whatever
//! ran or was written must have been foreseen.

use std::collections::BTreeSet;
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use fastrand::Rng;

use super::Dialect;
use crate::need::{Need, lexical};

const MARKS: [&str; 4] = ["ma", "mb", "mc", "md"];
const REAL: [&str; 7] = ["bash", "env", "find", "nice", "sh", "timeout", "xargs"];
/// `C` stands for a command, `W` for a word and `M` for a mark. None has an absolute path.
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "M", "M W", "M W W", "echo W", "C; C", "C && C", "C || C", "C | C", "C\nC", "( C )", "{ C; }",
    "! C", "if C; then C; else C; fi", "for v in W W; do C; done", "case W in W) C;; *) C;; esac",
    "v=W", "v=W M", "M >f", "M >>g W", "M <<E\nW\nE\n", "M <<'E'\nW\nE\n", "M <<-E\n\tW\n\tE\n",
    "M <<<W", "cd sub", "cd ..", "cd none", "env M W", "nice -n 1 M", "timeout 9 M", "command M",
    "echo W | xargs M", "find . -prune -exec M W ;", "find . -prune -exec M {} +", "bash -c 'C'",
    "sh -c \"C\"", "[ W = W ]", "[[ W -eq W ]]", "[[ W =~ W ]]", "test W W", "(( W ))", "M # C",
    "export v=W", "read v <<<W", "printf W W", "exit", "sh -c 'C'", "(C)", "C & C", "time C",
    "[[ W || W ]]", "M W &>f", "v=(W W)", "M <<E; C\nW\nE\n",
];
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "x", "1", "v", "M", "$v", "\"$v\"", "WW", "'W'", "\"W\"", "$(C)", "\"$(C)\"", "`C`", "<(C)",
    "${v:-W}", "${v#W}", "${v[W]}", "$((W))", "$'W'", "\\W", "{W,W}", "'y[$(M)]'", "-v",
];
const NOISE: &[u8] = b"'\"`\\$(){}[]#;&|<> \n!=";

#[test]
fn nothing_runs_or_is_written_that_was_not_foreseen() {
    let rounds = env::var("AMBITGATE_TEST_SHELL_LINES").map_or(300, |text| text.parse().unwrap());
    let Some(stage) = Stage::new() else { return ambitgate_testkit::skip("bash is absent") };
    let (mut ran, mut unforeseen) = (0, Vec::new());
    for seed in 0..rounds {
        let line = line(&mut Rng::with_seed(seed));
        let Some(foreseen) = stage.foresee(&line) else { continue };
        let happened = stage.run(&line);
        ran += u64::from(!happened.is_empty());
        unforeseen.extend(happened.difference(&foreseen).map(|what| (line.clone(), what.clone())));
    }
    assert!(unforeseen.is_empty(), "{unforeseen:#?}");
    assert!(ran > rounds / 5, "only {ran} lines did anything");
}

fn line(random: &mut Rng) -> String {
    let mut line = expand("C", 4, random);
    for _ in 0..random.usize(..4).saturating_sub(1) {
        line.insert(random.usize(..=line.len()), NOISE[random.usize(..NOISE.len())].into());
    }
    line
}

fn expand(template: &str, depth: usize, random: &mut Rng) -> String {
    let mut fill = |c| match c {
        'C' if depth > 0 => expand(random.choice(COMMANDS).unwrap(), depth - 1, random),
        'W' if depth > 0 => expand(random.choice(WORDS).unwrap(), depth - 1, random),
        'C' | 'W' | 'M' => random.choice(MARKS).unwrap().into(),
        _ => c.to_string(),
    };
    template.replace("W ;", "W \\;").chars().map(&mut fill).collect()
}

struct Stage {
    _folder: tempfile::TempDir,
    root: PathBuf,
}

impl Stage {
    fn new() -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("bin")).unwrap();
        for name in REAL {
            let path = env::var_os("PATH")?;
            let real = env::split_paths(&path).map(|it| it.join(name)).find(|it| it.exists())?;
            symlink(real, root.join("bin").join(name)).unwrap();
        }
        for name in MARKS {
            let (mark, note) = (root.join("bin").join(name), root.join("files").join(name));
            fs::write(&mark, format!("#!/bin/sh\n: >'{}'\n", note.display())).unwrap();
            fs::set_permissions(mark, fs::Permissions::from_mode(0o755)).unwrap();
        }
        Some(Self { _folder: folder, root })
    }

    /// Deeper than a line can climb.
    fn cwd(&self) -> PathBuf {
        self.root.join("files").join("d/".repeat(9))
    }

    /// The files that the line may leave, unless it is refused or would write outside the stage.
    fn foresee(&self, line: &str) -> Option<BTreeSet<PathBuf>> {
        let needs = super::tests::needs(line, Dialect::Bash, &self.cwd()).ok()?;
        let files = needs.into_iter().filter_map(|need| match need {
            Need::Command { program: name, .. } => Some(self.root.join("files").join(name)),
            Need::Write(path) => Some(lexical(&path)),
            _ => None,
        });
        Some(files.collect::<BTreeSet<_>>())
            .filter(|all| all.iter().all(|it| it.starts_with(&self.root)))
    }

    fn run(&self, line: &str) -> BTreeSet<PathBuf> {
        fs::create_dir_all(self.cwd().join("sub")).unwrap();
        let mut bash = Command::new(self.root.join("bin/bash"));
        // Every process of the line holds descriptor 9, so those in the background are waited for.
        let line = format!("exec 9>&1\n{line}");
        bash.args(["--norc", "-c", &line]).current_dir(self.cwd()).stdin(Stdio::null()).env_clear();
        bash.env("PATH", self.root.join("bin")).env("HOME", self.cwd());
        bash.output().unwrap();
        let left = files_under(&self.root.join("files"));
        left.iter().for_each(|file| fs::remove_file(file).unwrap());
        left
    }
}

fn files_under(folder: &Path) -> BTreeSet<PathBuf> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.map(ignore::DirEntry::into_path).filter(|path| path.is_file()).collect()
}
