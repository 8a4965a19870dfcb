//! Adding entries to `policy.toml`, with its comments and layout kept.

use std::fs::File;
use std::sync::Arc;

use ambitgate_core::text::{self, quote};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item, RawString, Value};

use super::{
    Action, DEFAULT_POLICY, Entry, Grant, List, Place, Policy, PolicyInForce, Reason, Verdict,
    resolve,
};
use crate::api::{Caller, Operation, Role};
use crate::{Engine, Error, Result, files};

/// Add entries to the root policy, and record the change. Leases that exist do not change.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllowInPolicy {
    /// Such as a denial's `would_allow`.
    pub entries: Vec<Entry>,
}

impl Operation for AllowInPolicy {
    const NAME: &'static str = "policy/allow";
    const ROLES: &'static [Role] = &[];
    type Output = PolicyInForce;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<PolicyInForce> {
        let file = engine.home().policy_file();
        let lock_file = file.with_extension("lock");
        let lock = File::create(&lock_file).and_then(|lock| lock.lock().map(|()| lock));
        let _lock = lock.map_err(|error| files::unwritable(&lock_file, error))?;

        // An edit by hand is recorded apart from this one.
        engine.policy_now(caller)?;
        let before = match engine.policy_bytes()? {
            Some(bytes) => text::decode(&bytes).map_err(invalid)?.into_owned(),
            None => engine.first_policy_text()?,
        };
        let mut document: DocumentMut = before.parse().map_err(invalid)?;
        self.entries.iter().try_for_each(|entry| add(&mut document, entry))?;
        let after = document.to_string();
        let policy = Policy::parse(after.as_bytes()).map_err(|error| invalid(error.message))?;
        refuse_denied(policy, &self.entries)?;

        // The file may be a link into a repository of settings.
        let target = resolve(&file).map_err(|error| files::unwritable(&file, error))?;
        files::replace(&target, after.as_bytes())?;
        engine.policy_now(caller)
    }
}

fn add(document: &mut DocumentMut, Entry { list, value }: &Entry) -> Result<()> {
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
    // A key that is left out has its default, which writing the key must not lose.
    let item = item.or_insert(default.clone());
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
fn refuse_denied(policy: Policy, entries: &[Entry]) -> Result<()> {
    let place = Place { workspace: "/".into(), ..Place::default() };
    let grant = Grant::new(policy.as_parent(), Arc::new(policy), place);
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
            return Err(Error::refused("entry_denied", denial)
                .about(quote(value))
                .help("a deny wins over any allow; remove it from policy.toml first"));
        }
    }
    Ok(())
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::invalid("policy_invalid", why)
}
