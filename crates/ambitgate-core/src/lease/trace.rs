//! Where a path leads, and by which symbolic links.

use std::io;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The way to a file, which need not exist. Changing any link on it changes where the path leads.
#[derive(Debug, Default)]
pub struct Trace {
    pub links: Vec<PathBuf>,
    /// It has no `..` and no link.
    pub end: PathBuf,
}

impl Trace {
    /// Follows an absolute path. `read_link` gives the target of a name that is a link.
    pub fn of(
        path: &Path,
        read_link: impl Fn(&Path) -> io::Result<Option<PathBuf>>,
    ) -> io::Result<Self> {
        let mut trace = Self::default();
        trace.follow(path, &read_link).map(|()| trace)
    }

    pub fn into_paths(self) -> impl Iterator<Item = PathBuf> {
        self.links.into_iter().chain([self.end])
    }

    fn follow(
        &mut self,
        path: &Path,
        read_link: &impl Fn(&Path) -> io::Result<Option<PathBuf>>,
    ) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::CurDir => continue,
                Component::ParentDir => drop(self.end.pop()),
                _ => self.end.push(component),
            }
            let Some(target) = read_link(&self.end)? else { continue };
            if self.links.len() == MAX_LINKS {
                return Err(io::Error::other("too many levels of symbolic links"));
            }
            self.links.push(self.end.clone());
            self.end.pop();
            self.follow(&target, read_link)?;
        }
        Ok(())
    }
}
