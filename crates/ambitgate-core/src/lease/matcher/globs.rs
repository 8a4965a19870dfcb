//! Many globs as one automaton: a trie of their characters and wildcards.
//!
//! A path only visits the globs that agree with it so far, however many others there are.

use std::ffi::OsStr;
use std::num::NonZeroU32;
use std::path::Path;

use foldhash::HashMap;

use super::glob::{self, Class, Prefix, Token};

/// A list of globs, matched against paths relative to one directory.
///
/// Wildcards match dot files, and `DIR/**` matches `DIR` too.
#[derive(Debug)]
pub struct Globs {
    entries: Vec<Box<str>>,
    /// The first node is unused, so that an absent link costs no space.
    nodes: Vec<Node>,
    /// The links by character that are not their node's `first`.
    forks: HashMap<(Link, char), Link>,
    /// Each node's `classes` again, so that adding a glob does not search them.
    classes: HashMap<(Link, Class), Link>,
    /// The entries that end at a node after its first.
    later_entries: HashMap<Link, Vec<u32>>,
    covers_descendants: bool,
}

type Link = NonZeroU32;
const ROOT: Link = Link::MIN;

#[derive(Debug, Default)]
struct Node {
    first: Option<(char, Link)>,
    forks: bool,
    classes: Vec<(Class, Link)>,
    star: Option<Link>,
    any_depth: Option<Link>,
    /// Reached by `*`, so it stays through any character of a name.
    is_star: bool,
    /// Reached by `**`, so it stays through any name.
    is_any_depth: bool,
    /// The first entry that ends here.
    entry: Option<u32>,
}

/// How much of what is under a directory a list matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Below {
    Nothing,
    /// Each path must be asked about.
    Some,
    Everything,
}

impl Globs {
    /// An allow list. A glob with too many alternatives matches nothing.
    pub fn allowing<'a>(entries: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(entries, false)
    }

    /// A deny list: a match covers all under it, and a glob with too many alternatives covers all.
    pub fn denying<'a>(entries: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(entries, true)
    }

    /// The position of the directory that the globs are relative to.
    pub fn root(&self) -> Position<'_> {
        let mut position = Position { globs: self, nodes: Vec::with_capacity(16) };
        position.arrive(ROOT);
        position
    }

    /// The position of a relative path that has no `.` or `..`.
    pub fn at(&self, relative: &Path) -> Position<'_> {
        self.after(relative.iter())
    }

    /// The position of the path that has these names.
    pub(super) fn after<'p>(&self, mut names: impl Iterator<Item = &'p OsStr>) -> Position<'_> {
        let (mut position, mut scratch) = (self.root(), Scratch::default());
        while !self.entries.is_empty()
            && !position.nodes.is_empty()
            && let Some(name) = names.next()
        {
            position.step(name, &mut scratch);
        }
        position
    }

    /// What each glob names before its first wildcard, sorted. No prefix leaves the directory.
    pub fn prefixes(&self) -> Vec<Prefix> {
        let alternatives = self.entries.iter().flat_map(|entry| self.alternatives(entry));
        let mut prefixes: Vec<_> = alternatives.map(|glob| Prefix::of(&glob)).collect();
        prefixes.sort();
        prefixes.dedup();
        prefixes
    }

    fn new<'a>(entries: impl IntoIterator<Item = &'a str>, covers_descendants: bool) -> Self {
        let nodes = vec![Node::default(), Node::default()];
        let (forks, classes, later_entries) = Default::default();
        let mut globs =
            Self { entries: Vec::new(), nodes, forks, classes, later_entries, covers_descendants };
        for (index, entry) in (0..).zip(entries) {
            for alternative in globs.alternatives(entry) {
                let below = covers_descendants.then_some("**");
                let names = glob::names(&alternative).chain(below);
                let end = names.fold(ROOT, |node, name| globs.add_name(node, name));
                if *globs.node_mut(end).entry.get_or_insert(index) != index {
                    globs.later_entries.entry(end).or_default().push(index);
                }
            }
            globs.entries.push(entry.into());
        }
        globs
    }

    fn alternatives(&self, entry: &str) -> Vec<String> {
        let everything = || self.covers_descendants.then(|| "**".to_owned()).into_iter().collect();
        let mut alternatives = glob::alternatives(entry).unwrap_or_else(everything);
        // `{..,a}` passes the identity rule.
        alternatives.retain(|glob| glob::names(glob).all(|name| name != ".."));
        alternatives
    }

    fn add_name(&mut self, from: Link, name: &str) -> Link {
        if name != "**" {
            let end = glob::tokens(name).into_iter().fold(from, |at, token| self.add(at, token));
            return self.add(end, Token::Char('/'));
        }
        if self.node(from).is_any_depth {
            return from;
        }
        self.node(from).any_depth.unwrap_or_else(|| {
            let new = self.push(Node { is_any_depth: true, ..Node::default() });
            *self.node_mut(from).any_depth.insert(new)
        })
    }

    fn add(&mut self, from: Link, token: Token) -> Link {
        let node = self.node(from);
        let existing = match &token {
            Token::Char(c) => self.follow(from, *c),
            Token::Star => node.star,
            Token::Class(class) => self.classes.get(&(from, class.clone())).copied(),
        };
        existing.unwrap_or_else(|| {
            let new = self.push(Node { is_star: matches!(token, Token::Star), ..Node::default() });
            let node = self.node_mut(from);
            match token {
                Token::Char(c) if node.first.is_none() => node.first = Some((c, new)),
                Token::Char(c) => {
                    node.forks = true;
                    self.forks.insert((from, c), new);
                }
                Token::Star => node.star = Some(new),
                Token::Class(class) => {
                    node.classes.push((class.clone(), new));
                    self.classes.insert((from, class), new);
                }
            }
            new
        })
    }

    fn push(&mut self, node: Node) -> Link {
        let link = u32::try_from(self.nodes.len()).ok().and_then(Link::new);
        self.nodes.push(node);
        link.expect("the size limit on manifests keeps the trie far below 2^32 nodes")
    }

    fn follow(&self, from: Link, c: char) -> Option<Link> {
        let node = self.node(from);
        match node.first {
            Some((first, to)) if first == c => Some(to),
            _ if node.forks => self.forks.get(&(from, c)).copied(),
            _ => None,
        }
    }

    fn node(&self, link: Link) -> &Node {
        &self.nodes[link.get() as usize]
    }

    fn node_mut(&mut self, link: Link) -> &mut Node {
        &mut self.nodes[link.get() as usize]
    }
}

/// How far each glob has got at one path. A walk over a tree pays for each name only once.
#[derive(Debug, Clone)]
pub struct Position<'a> {
    globs: &'a Globs,
    nodes: Vec<Link>,
}

/// The nodes in play before and after one character.
#[derive(Default)]
struct Scratch(Vec<Link>, Vec<Link>);

impl<'a> Position<'a> {
    /// The position of `name` in this directory.
    pub fn enter(&self, name: &OsStr) -> Self {
        let mut next = self.clone();
        next.step(name, &mut Scratch::default());
        next
    }

    /// The first entry that matches this path.
    pub fn matched(&self) -> Option<&'a str> {
        let index = self.nodes.iter().filter_map(|&link| self.globs.node(link).entry).min()?;
        Some(&self.globs.entries[index as usize])
    }

    /// The place in the list of each entry that matches this path, in any order, perhaps repeated.
    pub fn all_matched(&self) -> impl Iterator<Item = usize> {
        let ends = self.nodes.iter().flat_map(|link| {
            let later = self.globs.later_entries.get(link).into_iter().flatten();
            self.globs.node(*link).entry.iter().chain(later)
        });
        ends.map(|&index| index as usize)
    }

    /// What could match under this path, whatever files exist.
    pub fn below(&self) -> Below {
        let reach = |&link: &Link| match self.globs.node(link) {
            Node { is_any_depth: true, entry: Some(_), .. } => Below::Everything,
            Node { first: None, star: None, classes, .. } if classes.is_empty() => Below::Nothing,
            _ => Below::Some,
        };
        self.nodes.iter().map(reach).max().unwrap_or(Below::Nothing)
    }

    fn step(&mut self, name: &OsStr, Scratch(now, next): &mut Scratch) {
        let globs = self.globs;
        let reach = |set: &mut Vec<Link>, link: Link| {
            set.push(link);
            set.extend(globs.node(link).star);
        };
        now.clear();
        self.nodes.iter().for_each(|&link| reach(now, link));
        self.nodes.retain(|&link| globs.node(link).is_any_depth);
        for c in name.to_string_lossy().chars() {
            if now.is_empty() {
                return;
            }
            next.clear();
            for &link in now.iter() {
                let node = globs.node(link);
                if node.is_star {
                    next.push(link);
                }
                let by_class = node.classes.iter().filter(|(class, _)| class.has(c));
                by_class.for_each(|(_, to)| reach(next, *to));
                globs.follow(link, c).into_iter().for_each(|to| reach(next, to));
            }
            deduplicate(next);
            std::mem::swap(now, next);
        }
        now.iter().filter_map(|&link| globs.follow(link, '/')).for_each(|to| self.arrive(to));
        deduplicate(&mut self.nodes);
    }

    fn arrive(&mut self, link: Link) {
        self.nodes.push(link);
        self.nodes.extend(self.globs.node(link).any_depth);
    }
}

/// Without this, `*a*a*a` against `aaaa…` would multiply its nodes with every character.
fn deduplicate(nodes: &mut Vec<Link>) {
    if nodes.len() > 2 {
        nodes.sort_unstable();
        nodes.dedup();
    }
}
