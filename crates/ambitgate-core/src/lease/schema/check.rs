//! Holds a document against its form, and reports every fault in the user's terms.

use super::Finding;
use super::form::{Case, Form, Object, Sign};
use super::node::Node;
use crate::lease::{InvalidEntry, Rule};
use crate::text::quote;

impl Form {
    pub(super) fn check(&self, document: &Node) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.visit(document, &At::Root, &mut findings);
        findings
    }

    fn visit(&self, node: &Node, at: &At, findings: &mut Vec<Finding>) {
        match (self, node) {
            (Self::List { item, non_empty }, Node::List(items)) => {
                if *non_empty && items.is_empty() {
                    findings.push(Finding::new(at, "expected at least one item"));
                }
                for (index, node) in items.iter().enumerate() {
                    item.visit(node, &At::Item(at, index), findings);
                }
            }
            (Self::Object(object), Node::Object(_)) => object.visit(node, at, "", findings),
            (Self::Either(forms), _)
                if let Some(form) = forms.iter().find(|f| f.has_type(node)) =>
            {
                form.visit(node, at, findings);
            }
            (Self::Tagged { tag, variants }, Node::Object(_)) => {
                match variants.iter().find(|(name, _)| node.text(tag) == Some(name)) {
                    Some((_, variant)) => variant.visit(node, at, "", findings),
                    None => {
                        let names: Vec<_> = variants.iter().map(|(name, _)| *name).collect();
                        let message = format!("`{tag}` must be {}", Self::one_of(&names));
                        findings.push(Finding::new(at, message));
                    }
                }
            }
            _ if self.accepts_scalar(node) => {}
            _ => findings.push(self.mismatch(node, at)),
        }
    }

    fn accepts_scalar(&self, node: &Node) -> bool {
        match (self, node) {
            (Self::Any, _) | (Self::Null, Node::Null) => true,
            (Self::Boolean, Node::Boolean(_)) | (Self::False, Node::Boolean(false)) => true,
            (Self::Text { least, most }, Node::Text(text)) => {
                text.len() >= *least && most.is_none_or(|most| text.chars().count() <= most)
            }
            (Self::Entry(rule), Node::Text(text)) => rule.accepts(text),
            (Self::Pattern(pattern), Node::Text(text)) => pattern.accepts(text),
            (Self::Choice(names), Node::Text(text)) => names.contains(&text.as_ref()),
            (Self::Integer { least, most }, Node::Number(number)) => {
                (*least as f64..=*most as f64).contains(number) && *number as u64 as f64 == *number
            }
            (Self::Number(Sign::Any), Node::Number(_)) => true,
            (Self::Number(Sign::NotNegative), Node::Number(number)) => *number >= 0.0,
            (Self::Number(Sign::Positive), Node::Number(number)) => *number > 0.0,
            _ => false,
        }
    }

    fn has_type(&self, node: &Node) -> bool {
        match self {
            Self::Any => true,
            Self::Null => matches!(node, Node::Null),
            Self::Boolean | Self::False => matches!(node, Node::Boolean(_)),
            Self::Text { .. } | Self::Entry(_) | Self::Pattern(_) | Self::Choice(_) => {
                matches!(node, Node::Text(_))
            }
            Self::Integer { .. } | Self::Number(_) => matches!(node, Node::Number(_)),
            Self::List { .. } => matches!(node, Node::List(_)),
            Self::Object(_) | Self::Tagged { .. } => matches!(node, Node::Object(_)),
            Self::Either(forms) => forms.iter().any(|form| form.has_type(node)),
        }
    }

    #[cold]
    fn mismatch(&self, node: &Node, at: &At) -> Finding {
        let found = match (self, node) {
            (Self::Entry(rule), Node::Text(text)) => return entry_objection(*rule, text, at),
            (Self::Pattern(pattern), Node::Text(_)) if pattern.forbids => {
                return Finding::new(at, format!("expected {}", pattern.meaning)).secret();
            }
            (_, Node::Text(text)) if text.is_empty() => "an empty string".into(),
            (Self::Text { .. }, Node::Text(text)) => text.chars().count().to_string(),
            (_, Node::Text(text)) if self.has_type(node) => quote(text),
            (_, Node::Number(number)) if number.abs() < 1e21 => number.to_string(),
            (_, Node::Boolean(value)) => value.to_string(),
            _ => node.noun().into(),
        };
        Finding::new(at, format!("expected {}, found {found}", self.expected()))
    }

    fn expected(&self) -> String {
        match self {
            Self::Any => "anything".into(),
            Self::Null => "null".into(),
            Self::Boolean => "true or false".into(),
            Self::False => "false".into(),
            Self::Text { most: Some(most), least } => format!("{least} to {most} characters"),
            Self::Text { least: 0, .. } | Self::Entry(_) => "a string".into(),
            Self::Text { .. } => "a string that is not empty".into(),
            Self::Pattern(pattern) => pattern.meaning.into(),
            Self::Choice(names) => Self::one_of(names),
            Self::Integer { least, most } => format!("a whole number from {least} to {most}"),
            Self::Number(Sign::Any) => "a number".into(),
            Self::Number(Sign::NotNegative) => "a number of 0 or more".into(),
            Self::Number(Sign::Positive) => "a number above 0".into(),
            Self::List { .. } => "an array".into(),
            Self::Object(_) | Self::Tagged { .. } => "an object".into(),
            Self::Either(forms) => Vec::from_iter(forms.iter().map(Self::expected)).join(" or "),
        }
    }

    fn one_of(names: &[&str]) -> String {
        match names {
            [only] => format!("`{only}`"),
            _ => format!("one of `{}`", names.join("`, `")),
        }
    }
}

fn entry_objection(rule: Rule, text: &str, at: &At) -> Finding {
    let path = at.to_string();
    let restricts = path.contains("/deny/") || path.contains("/approvals/");
    let error = InvalidEntry { rule, text: text.into() };
    let mut finding = Finding::new(path, error.message(restricts));
    finding.help = Some(rule.to_string());
    if let Some(spelling) = error.spelling() {
        finding.grants_more = spelling.wider.is_some() && !restricts;
        finding.suggestion = Some(spelling.text);
    }
    finding
}

impl Object {
    /// `because` explains a conditional requirement.
    fn visit(&self, node: &Node, at: &At, because: &str, findings: &mut Vec<Finding>) {
        let Node::Object(given) = node else { return };
        let mut present = 0_u64;
        for (key, value) in given {
            if let Some(keys) = &self.keys {
                let found = keys.check(&Node::Text(key.as_ref().into()));
                findings.extend(found.into_iter().map(|finding| finding.of_key(at, key)));
            }
            let here = At::Member(at, key);
            match self.members.iter().position(|member| member.name == key) {
                Some(index) => {
                    present |= 1 << index;
                    self.members[index].form.visit(value, &here, findings);
                }
                None if self.closed => {
                    findings.push(Finding::new(at, "it is not known here").of_key(at, key));
                }
                None => self.values.iter().for_each(|form| form.visit(value, &here, findings)),
            }
        }
        for (index, member) in self.members.iter().enumerate() {
            if member.required && present & 1 << index == 0 {
                findings.push(Finding::new(at, format!("`{}` is missing{because}", member.name)));
            }
        }
        if self.non_empty && given.is_empty() {
            findings.push(Finding::new(at, "expected at least one member"));
        }
        let choices = self.exactly_one_of;
        if !choices.is_empty() && choices.iter().filter_map(|name| node.get(name)).count() != 1 {
            findings.push(Finding::new(at, format!("expected exactly {}", Form::one_of(choices))));
        }
        for Case { member, values, then } in &self.cases {
            let because = match node.text(member) {
                Some(value) if values.contains(&value) => format!(", as `{member}` is `{value}`"),
                _ if values.is_empty() && node.get(member).is_some() => {
                    format!(", as `{member}` is given")
                }
                _ => continue,
            };
            then.visit(node, at, &because, findings);
        }
    }
}

/// Where a node is. Its JSON Pointer is spelled out only for a fault.
#[derive(derive_more::Display)]
enum At<'a> {
    #[display("")]
    Root,
    #[display("{_0}/{}", _1.replace('~', "~0").replace('/', "~1"))]
    Member(&'a At<'a>, &'a str),
    #[display("{_0}/{_1}")]
    Item(&'a At<'a>, usize),
}
