//! Validation of a stream of documents: their schemas, then rules L1 to L3.

use foldhash::HashMap;

use super::node::Node;
use super::{Finding, Shape};
use crate::Time;
use crate::json::JsonError;
use crate::lease::LeaseId;
use crate::lease::refusal::check_host;
use crate::lease::warnings::unmatched_approvals;

/// Validates documents in order. It remembers who issued whom, since rule L3 needs the ancestors.
#[derive(Debug, Default)]
pub struct Validator {
    shape: Option<Shape>,
    ancestors: Option<Vec<LeaseId>>,
    parents: HashMap<LeaseId, Option<LeaseId>>,
    unchecked_revocations: u64,
}

/// What validating one document found.
#[derive(Debug)]
pub struct Validation {
    /// Absent if the text was not JSON, or was another kind of document.
    pub shape: Option<Shape>,
    pub findings: Vec<Finding>,
    /// Members and entries that are valid but do nothing. The issuer refuses some of them.
    pub warnings: Vec<Finding>,
}

impl Validation {
    /// The one fault of an object that has no member of any [`Shape`].
    pub const OTHER_KIND: &str = "not a manifest, a lease, a lease's record or a plugin's file";
}

impl Validator {
    /// Without a `shape`, that of each document is detected. `ancestors` are those of any
    /// revoked lease whose grant is not in the stream.
    pub fn new(shape: Option<Shape>, ancestors: Option<Vec<LeaseId>>) -> Self {
        Self { shape, ancestors, ..Self::default() }
    }

    pub fn validate(&mut self, text: &str) -> Validation {
        let document: Node = match serde_json::from_str(text) {
            Ok(document) => document,
            Err(error) => {
                let findings = vec![not_json(text, error)];
                return Validation { shape: None, findings, warnings: Vec::new() };
            }
        };
        let Some(shape) = self.shape.or_else(|| Shape::detect(&document)) else {
            let findings = vec![Finding::new("", Validation::OTHER_KIND)];
            return Validation { shape: None, findings, warnings: Vec::new() };
        };
        let mut findings = shape.form().check(&document);
        match shape {
            Shape::Lease => {
                findings.extend(lifetime(&document).into_iter().chain(own_parent(&document)))
            }
            Shape::Record => {
                findings.extend(own_parent(&document).into_iter().chain(self.follow(&document)))
            }
            Shape::Manifest | Shape::Plugin | Shape::Marketplace => {}
        }
        let mut warnings =
            Vec::from_iter(shape.unknown_in(&document).into_iter().map(|it| it.finding));
        if shape == Shape::Manifest && findings.is_empty() {
            let lists = [&["allow", "tools"], &["allow", "commands"], &["deny", "commands"]];
            let listed = lists.into_iter().flat_map(|path| document.texts(path));
            warnings.extend(unmatched_approvals(document.texts(&["approvals"]), listed));
            warnings.extend(["allow", "deny"].iter().flat_map(|it| ambiguous_hosts(&document, it)));
        }
        Validation { shape: Some(shape), findings, warnings }
    }

    /// How many revocations rule L3 could not judge, for want of the lease's ancestors.
    pub fn unchecked_revocations(&self) -> u64 {
        self.unchecked_revocations
    }

    fn follow(&mut self, record: &Node) -> Option<Finding> {
        let id = |node: &Node, name| LeaseId::parse(node.text(name)?);
        let lease = id(record, "lease_id")?;
        match record.text("event")? {
            "granted" => {
                let parent = id(record, "parent_lease_id");
                let parent = parent.or_else(|| id(record.get("lease")?, "parent_lease_id"));
                self.parents.entry(lease).or_insert(parent);
                None
            }
            "revoked" => {
                let by = id(record, "by")?;
                let given = || self.ancestors.as_ref().map(|ancestors| ancestors.contains(&by));
                let is_ancestor = self.is_ancestor(by, lease).or_else(given);
                self.unchecked_revocations += u64::from(is_ancestor.is_none());
                let message = "only the issuer or an ancestor can revoke a lease";
                (!is_ancestor? || by == lease).then(|| broken("L3", "/by", message))
            }
            _ => None,
        }
    }

    /// `None` if the chain leaves the stream, or is longer than any true one.
    fn is_ancestor(&self, candidate: LeaseId, mut lease: LeaseId) -> Option<bool> {
        for _ in 0..MAX_CHAIN_LEN {
            match *self.parents.get(&lease)? {
                None => return Some(false),
                Some(parent) if parent == candidate => return Some(true),
                Some(parent) => lease = parent,
            }
        }
        None
    }
}

/// A depth is at most 16, but another issuer's policy may set none.
const MAX_CHAIN_LEN: usize = 256;

/// The contract's schema takes them, and the issuer does not.
fn ambiguous_hosts(manifest: &Node, part: &str) -> Vec<Finding> {
    // Parsing every host would take longer than all the rest.
    let may_be = |host: &str| {
        let last = host.rsplit('.').next().unwrap_or_default();
        last.starts_with(|c: char| c.is_ascii_digit()) || host.contains("xn--")
    };
    let path = [part, "hosts"];
    let hosts = manifest.texts(&path).enumerate().filter(|(_, host)| may_be(host));
    Vec::from_iter(hosts.filter_map(|(index, host)| {
        let fault = check_host(&host.parse().ok()?).err()?;
        let mut finding = Finding::new(format!("/{part}/hosts/{index}"), fault);
        finding.help = Some("no lease is issued with it".into());
        Some(finding)
    }))
}

fn lifetime(lease: &Node) -> Option<Finding> {
    let time = |name| lease.text(name)?.parse::<Time>().ok();
    let message = "a lease must expire after it is issued";
    (time("expires_at")? <= time("issued_at")?).then(|| broken("L1", "/expires_at", message))
}

fn own_parent(document: &Node) -> Option<Finding> {
    let message = "a lease cannot be its own parent";
    (document.text("parent_lease_id")? == document.text("lease_id")?)
        .then(|| broken("L2", "/parent_lease_id", message))
}

fn broken(rule: &str, pointer: &str, message: &str) -> Finding {
    let mut finding = Finding::new(pointer, message);
    finding.rule = Some(rule.into());
    finding
}

fn not_json(text: &str, error: serde_json::Error) -> Finding {
    let JsonError { message, line, column, .. } = error.into();
    let lines_before = text.split_inclusive('\n').take(line.saturating_sub(1));
    let offset = lines_before.map(str::len).sum::<usize>() + column.saturating_sub(1);
    Finding::new("", format!("not JSON: {message}")).at_offset(offset)
}
