//! The root policy's rules: what a request, a tool's call or a command line may do.
//!
//! Matching reads the input and gives a [`Matched`], which is recorded. Deciding reads only that,
//! so replay needs no input. An input with several readings must pass under each of them.

mod command;
mod compiled;
mod path;
mod request;
mod rule;
mod when;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::command::CommandLine;
use self::path::Readings;
pub use self::request::Request;
pub use self::rule::Rule;
use super::{Action, Denial, Grant, Host, HostPattern, List, Policy, Reason, ToolName, Verdict};

/// The most rules in a policy.
pub const MAX_RULES: usize = 1000;

/// The rules that decide one input, counted from 1. It is empty if some reading matches no rule.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(rename = "MatchedRules")]
pub struct Matched(Vec<usize>);

/// Whether a rule matches an input: under no reading of it, under some, or under all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    Maybe,
    Yes,
}

impl Fit {
    fn of(surely: bool, perhaps: impl FnOnce() -> bool) -> Self {
        match surely {
            true => Self::Yes,
            false if perhaps() => Self::Maybe,
            false => Self::No,
        }
    }

    fn all(fits: impl IntoIterator<Item = Self>) -> Self {
        fits.into_iter().min().unwrap_or(Self::Yes)
    }
}

/// `text` as it is to a reader that ignores case, to which `ſ` is an `s`.
fn fold(text: &str) -> String {
    text.to_uppercase().to_lowercase()
}

impl Policy {
    /// Whether a rule names the host, tool or command of `action`.
    pub fn has_rules(&self, action: &Action) -> bool {
        self.rules.iter().any(|rule| rule.is_for(action))
    }

    /// The hosts that have rules, perhaps repeated.
    pub fn rule_hosts(&self) -> impl Iterator<Item = &HostPattern> {
        self.rules.iter().filter_map(|rule| rule.host.as_ref())
    }

    /// `None` if no rule is in play. `input` is a tool's arguments, a command's `{"argv"}`, or a
    /// request's `{"method", "path", "headers"}`. One that is not known could be anything, but a
    /// host with no request is judged by its name alone.
    pub fn match_call(&self, action: &Action, input: Option<&Value>) -> Option<Matched> {
        let rules = self.rules_where(|rule| rule.is_for(action));
        let command = rules.first()?.1.command.as_deref().unwrap_or_default();
        let mut matched = Matched::default();
        let is_matched = match action {
            Action::Host(target) | Action::Connect { target, .. } => {
                return Request::with_json(input?, |it| self.match_request(&target.host, it))
                    .unwrap_or(Some(matched));
            }
            Action::Tool(_) => matched.add_first(&rules, |rule| when::fit(&rule.when, input)),
            _ => {
                let line = CommandLine::new(command, input);
                matched.add_first(&rules, |rule| line.fit(&rule.arguments))
            }
        };
        Some(if is_matched { matched } else { Matched::default() })
    }

    /// `None` if `host` has no rule.
    pub fn match_request(&self, host: &Host, request: &Request<'_>) -> Option<Matched> {
        let rules = self.rules_where(|rule| rule.is_for_host(host));
        if rules.is_empty() {
            return None;
        }
        let has_paths = rules.iter().any(|(_, rule)| rule.path.is_some());
        let paths = if has_paths { Readings::of(request.paths()) } else { Readings::unknown() };
        let (mut matched, methods) = (Matched::default(), request.methods());
        let is_matched = !request.names_another_host(host)
            && methods.len() <= request::MAX_METHODS
            && methods.iter().all(|method| {
                paths.iter().all(|path| {
                    matched.add_first(&rules, |rule| {
                        let path = rule.path.as_ref().map(|pattern| pattern.fit(path));
                        Fit::all(path.into_iter().chain([request::fit(&rule.methods, method)]))
                    })
                })
            });
        Some(if is_matched { matched } else { Matched::default() })
    }

    /// The tools that the matched rules ask for, without repeats.
    pub fn needs(&self, matched: &Matched) -> Vec<ToolName> {
        super::narrow::distinct(matched.0.iter().filter_map(|&at| self.rule(at)?.needs.as_ref()))
    }

    fn rule(&self, number: usize) -> Option<&Rule> {
        self.rules.get(number.checked_sub(1)?)
    }

    fn rules_where(&self, is_wanted: impl Fn(&Rule) -> bool) -> Vec<(usize, &Rule)> {
        (1..).zip(&self.rules).filter(|(_, rule)| is_wanted(rule)).collect()
    }
}

impl Matched {
    /// Adds each rule that may be the first to match. False if there may be none.
    fn add_first(&mut self, rules: &[(usize, &Rule)], fit: impl Fn(&Rule) -> Fit) -> bool {
        rules.iter().any(|(number, rule)| {
            let fit = fit(rule);
            if let (true, Err(at)) = (fit != Fit::No, self.0.binary_search(number)) {
                self.0.insert(at, *number);
            }
            fit == Fit::Yes
        })
    }
}

/// `no rule`, `rule 2` or `rules 2, 5`.
impl fmt::Display for Matched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<_> = self.0.iter().map(usize::to_string).collect();
        let noun = ["no rule", "rule "].get(numbers.len()).unwrap_or(&"rules ");
        write!(f, "{noun}{}", numbers.join(", "))
    }
}

impl Grant {
    /// As [`decide`](Self::decide), and by the rules for an input as in [`Policy::match_call`].
    pub fn decide_call(&self, action: &Action, input: &Value) -> Verdict {
        let matched = self.policy().match_call(action, Some(input));
        self.apply_rules(action, self.decide(action), matched.as_ref())
    }

    /// Adds what the `matched` rules say to what the lease's own entries `granted`. A rule never
    /// allows more than they do.
    pub fn apply_rules(
        &self,
        action: &Action,
        granted: Verdict,
        matched: Option<&Matched>,
    ) -> Verdict {
        let (Some(matched), None) = (matched, granted.denial()) else { return granted };
        let is_own = |&at: &usize| self.policy().rule(at).is_some_and(|rule| rule.is_for(action));
        if matched.0.is_empty() || !matched.0.iter().all(is_own) {
            return Verdict::Deny(Reason::NoRuleMatches.into());
        }
        let needs = self.policy().needs(matched);
        if let Some(tool) = needs.iter().find(|tool| !self.grants_tool(tool)) {
            let tool = tool.as_str();
            return Verdict::Deny(Denial::lacking(Reason::RuleNeedsTool, List::Tools, tool));
        }
        let waits = needs.iter().any(|tool| self.needs_approval(tool));
        if waits { Verdict::ApprovalRequired } else { granted }
    }
}
