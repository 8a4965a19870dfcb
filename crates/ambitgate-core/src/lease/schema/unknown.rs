//! Members of a manifest that this version does not know. The contract makes them valid, but one
//! that was meant to restrict must not be dropped in silence.

use super::Finding;
use super::form::{Form, Object};
use super::node::Node;
use crate::text::quote;

/// Words by which a member outside `deny` and `budget` shows that it is meant to restrict.
const RESTRICTING: [&str; 14] = [
    "approv", "block", "budget", "denied", "deny", "disallow", "exclude", "expir", "forbid",
    "limit", "max", "ports", "prohibit", "timeout",
];
/// How a member shows that it is a remark or another program's.
const REMARK_PREFIXES: [&str; 5] = ["x-", "x_", "$", "_", "//"];
const REMARKS: [&str; 6] = ["comment", "comments", "description", "note", "notes", "reason"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownMember {
    pub finding: Finding,
    /// Whether it is a near miss of a known member, or a restriction that nothing would enforce.
    pub is_refused: bool,
}

/// The unknown members of a manifest that are worth a word.
pub(super) fn find(manifest: &Form, document: &Node) -> Vec<UnknownMember> {
    let mut found = Vec::new();
    if let Form::Object(root) = manifest {
        visit(root, root, document, &mut Vec::new(), &mut found);
    }
    found
}

fn visit(
    root: &Object,
    form: &Object,
    node: &Node,
    place: &mut Vec<&'static str>,
    found: &mut Vec<UnknownMember>,
) {
    let Node::Object(members) = node else { return };
    for (name, value) in members {
        match form.members.iter().find(|known| known.name == name) {
            Some(known) => {
                // An object that names no members is a map, whose keys are the user's.
                if let Form::Object(inner) = &known.form
                    && !inner.members.is_empty()
                {
                    place.push(known.name);
                    visit(root, inner, value, place, found);
                    place.pop();
                }
            }
            None => found.extend(judge(root, form, place, name, value)),
        }
    }
}

fn judge(
    root: &Object,
    form: &Object,
    place: &[&str],
    name: &str,
    value: &Node,
) -> Option<UnknownMember> {
    if REMARK_PREFIXES.iter().any(|it| name.starts_with(it)) || REMARKS.contains(&name) {
        return None;
    }
    let plain = plain(name);
    let is_terms = matches!(place, [] | ["allow" | "deny" | "budget"]);
    let near = form.members.iter().map(|known| known.name).find(|known| is_near(&plain, known));
    let near = near.map(|known| dotted(place, known));
    let misplaced = || misplaced(root, place, &plain).filter(|_| is_terms);
    let restricts = matches!(place, ["deny" | "budget"])
        || is_terms && RESTRICTING.iter().any(|word| has_word(name, word));
    let is_empty = matches!(value, Node::List(items) if items.is_empty());

    let shown = quote(&dotted(place, name));
    let (message, is_refused) = match near.or_else(misplaced) {
        Some(meant) => (format!("{shown} is not a member; write `{meant}`"), true),
        None if restricts && !is_empty => {
            let instead = match (place, plain.as_str()) {
                (["deny"], "tools" | "tool") => "leave those tools out of `allow.tools`".into(),
                _ => format!("the members here are {}", listed(form)),
            };
            (format!("{shown} would restrict nothing; {instead}"), true)
        }
        None if is_terms => (format!("{shown} grants and limits nothing"), false),
        None => return None,
    };
    let pointer: String = place.iter().flat_map(|step| ["/", step]).collect();
    let mut finding = Finding::new(pointer, message).at_key(name);
    finding.help = is_refused.then(|| "to keep it as a remark, start its name with `x-`".into());
    Some(UnknownMember { finding, is_refused })
}

/// The known member that is meant by one in the wrong object, such as `deny_paths` or `steps`.
fn misplaced(root: &Object, place: &[&str], name: &str) -> Option<String> {
    let parts = root.members.iter().filter(|it| ["allow", "deny", "budget"].contains(&it.name));
    let mut inner = parts.flat_map(|part| {
        let members = if let Form::Object(object) = &part.form { &object.members[..] } else { &[] };
        members.iter().map(move |member| (part.name, member.name))
    });
    let name = name.replacen("denied", "deny", 1).replacen("allowed", "allow", 1);
    let name = name.strip_prefix("max").unwrap_or(&name);
    let meant = inner.find(|(part, member)| {
        name == plain(&[*part, *member].concat()) || *part == "budget" && name == plain(member)
    });
    meant.map(|(part, member)| dotted(&[part], member)).or_else(|| match (place, name) {
        (["deny"], "readpaths" | "writepaths") => Some("deny.paths".into()),
        ([_], "approvals" | "deny" | "budget") => Some(name.into()),
        _ => None,
    })
}

/// A slip of one letter, or of two in a long name, whatever the case and the separators.
fn is_near(name: &str, known: &str) -> bool {
    let known = plain(known);
    let slips = if known.len() < 8 { 1 } else { 2 };
    name.len().abs_diff(known.len()) <= slips && strsim::osa_distance(name, &known) <= slips
}

/// Whether a word of `name` starts with `start`, in snake, kebab or camel case.
fn has_word(name: &str, start: &str) -> bool {
    name.char_indices().any(|(at, letter)| {
        let begins = letter.is_uppercase() || !name[..at].ends_with(char::is_alphanumeric);
        begins && name.get(at..at + start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start))
    })
}

fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn dotted(place: &[&str], name: &str) -> String {
    [place, &[name]].concat().join(".")
}

fn listed(form: &Object) -> String {
    Vec::from_iter(form.members.iter().map(|member| format!("`{}`", member.name))).join(", ")
}
