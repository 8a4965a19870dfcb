//! Adding entries to the root policy. A file keeps its comments and layout.

use std::sync::Arc;

use ambitgate_core::lease::{DEFAULT_POLICY, MAX_DOCUMENT_BYTES};
use ambitgate_core::text::{self, quote};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item, RawString, Value};

use crate::engine::{Caller, Operation, Role};
use crate::lease::policy::{self, Origin, RootPolicy};
use crate::lease::{
    Action, Entry, Grant, List, Place, Policy, PolicyInForce, Reason, Verdict, resolve,
};
use crate::{Engine, Error, Result, files};

/// Add entries to the root policy, and record the change. Leases that exist do not change.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllowInPolicy {
    /// Such as a denial's `would_allow`.
    pub entries: Vec<Entry>,
    /// Entries to take out of the policy's denies, spelled as they are there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lift: Vec<String>,
}

impl Operation for AllowInPolicy {
    const NAME: &'static str = "policy/allow";
    const ROLES: &'static [Role] = &[];
    type Output = PolicyInForce;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<PolicyInForce> {
        if engine.is_replica() {
            self.edit_in_journal(engine, caller)?;
        } else {
            self.edit_file(engine, caller)?;
        }
        policy::policy_now(engine, caller)
    }
}

impl AllowInPolicy {
    fn edit_file(&self, engine: &Engine, caller: &Caller) -> Result<()> {
        let file = engine.home().policy_file();
        let _lock = files::lock(&file.with_extension("lock"))?;
        // An edit by hand is recorded apart from this one.
        policy::policy_now(engine, caller)?;
        let before = match policy::policy_bytes(engine)? {
            Some(bytes) => text::decode(&bytes).map_err(invalid)?.into_owned(),
            None => policy::root_policy(engine)?.text(),
        };
        let (after, _) = self.added_to(&before)?;
        // The file may be a link into a repository of settings.
        let target = resolve(&file).map_err(|error| files::unwritable(&file, error))?;
        files::replace(&target, after.as_bytes())
    }

    /// Replicas with no file follow the last recorded policy, so one record reaches them all.
    fn edit_in_journal(&self, engine: &Engine, caller: &Caller) -> Result<()> {
        loop {
            let before = policy::root_policy(engine)?;
            if matches!(before.origin, Origin::File) {
                let reason = "an edit of policy.toml would reach only this replica";
                return Err(Error::refused("policy_not_shared", reason).help(
                    "edit the file on every replica; or delete it on every one, and they share \
                     the last recorded policy, which this command edits",
                ));
            }
            let after = RootPolicy::new(self.added_to(&before.text())?.1, before.origin);
            let caller = caller.clone();
            if engine.journal().write(move |tx| after.record(tx, &caller))?.is_some() {
                return Ok(());
            }
        }
    }

    /// The text with these entries, and the policy that it states.
    fn added_to(&self, before: &str) -> Result<(String, Arc<Policy>)> {
        let mut document: DocumentMut = before.parse().map_err(invalid)?;
        self.lift.iter().try_for_each(|denied| lift(&mut document, denied))?;
        self.entries.iter().try_for_each(|entry| add(&mut document, entry))?;
        let after = document.to_string();
        if after.len() > MAX_DOCUMENT_BYTES {
            return Err(invalid(format!("a policy has at most {} MiB", MAX_DOCUMENT_BYTES >> 20)));
        }
        let policy = Arc::new(Policy::parse(after.as_bytes()).map_err(|it| invalid(it.message))?);
        refuse_denied(&policy, &self.entries).map(|()| (after, policy))
    }
}

/// The place of a list in the file. It is written out first if the file left it to its default.
fn item(document: &mut DocumentMut, list: List) -> Result<&mut Item> {
    let name = list.to_string();
    let (table, key) =
        name.split_once('.').map_or((None, &*name), |(table, key)| (Some(table), key));
    let defaults: DocumentMut = DEFAULT_POLICY.parse().map_err(invalid)?;
    let (item, default) = match table {
        Some(table) => {
            (&mut document[table].or_insert(toml_edit::table())[key], &defaults[table][key])
        }
        None => (&mut document[key], &defaults[key]),
    };
    Ok(item.or_insert(default.clone()))
}

fn lift(document: &mut DocumentMut, denied: &str) -> Result<()> {
    let is_other = |entry: &Value| entry.as_str() != Some(denied);
    let mut is_found = false;
    for list in [List::DenyCommands, List::DenyHosts, List::DenyPaths, List::DenySecrets] {
        // A list that lacks the entry must go on following its default.
        let mut edited = document.clone();
        let entries = item(&mut edited, list)?.as_array_mut();
        let Some(entries) = entries.filter(|it| !it.iter().all(is_other)) else { continue };
        entries.retain(is_other);
        (*document, is_found) = (edited, true);
    }
    is_found.then_some(()).ok_or_else(|| {
        Error::invalid("entry_not_denied", "the policy's denies have no such entry")
            .about(quote(denied))
            .help("`ambitgate policy show` lists them, under [deny]")
    })
}

fn add(document: &mut DocumentMut, Entry { list, value }: &Entry) -> Result<()> {
    if *list == List::Pins {
        let (tool, digest) = value.split_once('=').unwrap_or((value, ""));
        document["pins"].or_insert(toml_edit::table())[tool] = toml_edit::value(digest);
        return Ok(());
    }
    if *list == List::Credentials {
        return add_credential_host(document, value);
    }
    let item = item(document, *list)?;
    match list {
        List::Resolve => {
            let pair = value.split_once('=');
            let (name, address) =
                pair.ok_or_else(|| invalid(format!("{} is not NAME=ADDRESS", quote(value))))?;
            item[name] = toml_edit::value(address);
        }
        List::Ports => {
            let port: u16 =
                value.parse().map_err(|_| invalid(format!("{} is not a port", quote(value))))?;
            push(item, i64::from(port).into());
        }
        _ => push(item, value.into()),
    }
    Ok(())
}

/// A credential of the default policy is written out first, if the file lacks it.
fn add_credential_host(document: &mut DocumentMut, value: &str) -> Result<()> {
    let pair = value.split_once('=');
    let (name, host) = pair.ok_or_else(|| invalid(format!("{} is not NAME=HOST", quote(value))))?;
    let defaults: DocumentMut = DEFAULT_POLICY.parse().map_err(invalid)?;
    if document.get("credentials").and_then(|all| all.get(name)).is_none() {
        let default = defaults["credentials"].get(name).and_then(Item::as_table);
        let default =
            default.ok_or_else(|| invalid(format!("there is no credential {}", quote(name))))?;
        let written = Item::Table(default.iter().map(|(key, it)| (key, it.clone())).collect());
        document["credentials"].or_insert(toml_edit::table())[name] = written;
    }
    push(&mut document["credentials"][name]["hosts"], host.into());
    Ok(())
}

fn push(item: &mut Item, mut new: Value) {
    let is_new = |old: &Value| (old.as_str(), old.as_integer()) != (new.as_str(), new.as_integer());
    let Some(array) = item.as_array_mut().filter(|array| array.iter().all(is_new)) else { return };
    // What follows the last entry, such as a comment, stays on its line.
    let mut tail = array.trailing().as_str().unwrap_or_default().to_owned();
    if let Some(last) = array.iter_mut().last().map(Value::decor_mut) {
        tail.insert_str(0, last.suffix().and_then(RawString::as_str).unwrap_or_default());
        last.set_suffix("");
    }
    match tail.rsplit_once('\n') {
        Some((line_end, _)) => {
            new.decor_mut().set_prefix(format!("{}\n    ", line_end.trim_end()));
            array.set_trailing("\n");
            array.set_trailing_comma(true);
            array.push_formatted(new);
        }
        None => array.push(new),
    }
}

/// A deny wins, so allowing what is denied would only seem to work.
fn refuse_denied(policy: &Arc<Policy>, entries: &[Entry]) -> Result<()> {
    let place = Place { workspace: "/".into(), ..Place::default() };
    let grant = Grant::new(policy.as_parent(), policy.clone(), place);
    for Entry { list, value } in entries {
        let action = match list {
            List::Commands => Action::command(value),
            List::Hosts => Action::host(value),
            List::ReadPaths | List::WritePaths => Action::Read(format!("/{value}")),
            _ => continue,
        };
        if let Verdict::Deny(denial) = grant.decide(&action)
            && matches!(
                denial.code,
                Reason::CommandDenied | Reason::HostDenied | Reason::PathDenied
            )
        {
            let denied = denial.denied_by.as_ref().map_or(value, |entry| &entry.value);
            let help = format!("a deny wins over any allow; add `--lift` with {}", quote(denied));
            return Err(Error::refused("entry_denied", denial).about(quote(value)).help(help));
        }
    }
    Ok(())
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::invalid("policy_invalid", why)
}
