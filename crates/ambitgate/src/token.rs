//! Bearer tokens. Only their hashes are stored.

use ambitgate_core::text::quote;
use ambitgate_journal::{self as journal, Event, Table, Tables};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Catalogue, Evidence, Operation, Registry, Role};
use crate::lease::activity::quota;
use crate::{Digest, Engine, Error, ErrorKind, EvidenceId, Result, Time, home, lease};

/// By [`Token::id`]. Kept apart so that listing the roles' tokens does not page through agents'.
const ROLE_TOKENS: Table<Token> = Table::new("role_tokens");
const LEASE_TOKENS: Table<Token> = Table::new("lease_tokens");
const NAME_CHARS: usize = 120;

/// What is known about a token, which is everything but its secret.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    /// The first 16 digits of `sha256`.
    pub id: String,
    /// The digest of its secret.
    pub sha256: Digest,
    /// What it is for.
    pub role: Role,
    /// Who or what holds it.
    pub name: Option<String>,
    /// For a holder, the lease that it reaches.
    pub lease_id: Option<String>,
    /// When it was made.
    pub created_at: Time,
    /// The caller that made it.
    pub created_by: String,
}

/// A token's secret. It is shown this once.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    /// The secret.
    pub token: String,
    /// What `token revoke` takes.
    pub id: String,
}

/// Create a token for a role.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    /// What it is for.
    pub role: Role,
    /// Who or what holds it. Records of its decisions carry this name.
    #[serde(default)]
    pub name: Option<String>,
}

impl Operation for CreateToken {
    const NAME: &'static str = "token/create";
    const ROLES: &'static [Role] = &[];
    type Output = NewToken;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<NewToken> {
        if self.role == Role::Holder {
            return Err(Error::refused("role_needs_lease", "a holder's token belongs to a lease")
                .help("use `lease token ID`"));
        }
        if self.name.as_ref().is_some_and(|name| name.chars().count() > NAME_CHARS) {
            let reason = format!("a token's name has at most {NAME_CHARS} characters");
            return Err(Error::invalid("request_invalid", reason));
        }
        create_token(engine, caller, self.role, self.name, None)
    }
}

/// Create a token that reaches one lease and its descendants.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateLeaseToken {
    /// The lease.
    pub lease_id: String,
}

impl Operation for CreateLeaseToken {
    const NAME: &'static str = "lease/token";
    const ROLES: &'static [Role] = &[Role::Holder];
    type Output = NewToken;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<NewToken> {
        create_token(engine, caller, Role::Holder, None, Some(self.lease_id))
    }
}

/// List the roles' tokens that have not been revoked.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTokens {}

impl Operation for ListTokens {
    const NAME: &'static str = "token/list";
    const ROLES: &'static [Role] = &[Role::Auditor];
    type Output = Vec<Token>;

    fn run(self, engine: &Engine, _: &Caller) -> Result<Vec<Token>> {
        let rows = engine.journal().read(|state| ROLE_TOKENS.scan(state, "", None, usize::MAX))?;
        let mut tokens: Vec<_> = rows.into_iter().map(|(_, token)| token).collect();
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }
}

/// Revoke a token. The next call that presents it is refused.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    /// As `token list` shows it.
    pub id: String,
}

impl Operation for RevokeToken {
    const NAME: &'static str = "token/revoke";
    const ROLES: &'static [Role] = &[];
    type Output = Token;

    fn run(self, engine: &Engine, caller: &Caller) -> Result<Token> {
        let by = caller.to_string();
        engine.journal().write_urgently(move |tx| {
            // The message leaves the id out, in case it was the secret that was pasted.
            let token = find(tx, &self.id)?.ok_or_else(|| {
                Error::not_found("token_unknown", "no live token has that id")
                    .help("`token list` shows the ids")
            })?;
            tx.append(&TokenRevoked { token_id: self.id, by })?;
            Ok::<_, Error>(token)
        })
    }
}

/// Who the bearer of `secret` is, as of now.
pub fn authenticate(engine: &Engine, secret: &str) -> Result<Caller> {
    engine.journal().read(|state| bearer(state, Digest::of(secret)))
}

/// Who the bearer of the token with this digest is.
pub(crate) fn bearer(state: &dyn journal::State, sha256: Digest) -> Result<Caller> {
    match find(state, &id_of(sha256))?.filter(|token| token.sha256 == sha256) {
        Some(Token { lease_id: Some(lease_id), .. }) => Ok(Caller::Holder { lease_id }),
        Some(Token { id, name, role, .. }) => Ok(Caller::Token { id, name, role }),
        None => Err(Error::new(
            ErrorKind::Unauthenticated,
            "token_invalid",
            "the token is unknown or was revoked",
        )),
    }
}

fn create_token(
    engine: &Engine,
    caller: &Caller,
    role: Role,
    name: Option<String>,
    lease_id: Option<String>,
) -> Result<NewToken> {
    let secret = format!("ambit_{}", const_hex::encode(home::random::<32>()?));
    let by = caller.clone();
    quota::write_for(engine, caller, None, move |tx| {
        if let Some(lease_id) = &lease_id {
            lease::require_live(tx, &by, lease_id, tx.now())?;
        }
        let (sha256, created_at, created_by) = (Digest::of(&secret), tx.now(), by.to_string());
        let id = id_of(sha256);
        let token = Token { id: id.clone(), sha256, role, name, lease_id, created_at, created_by };
        tx.append(&TokenCreated { token })?;
        Ok::<_, Error>(NewToken { token: secret, id })
    })
}

fn id_of(sha256: Digest) -> String {
    format!("{sha256:.16}")
}

fn find(state: &dyn journal::State, id: &str) -> journal::Result<Option<Token>> {
    ROLE_TOKENS.get(state, id)?.map_or_else(|| LEASE_TOKENS.get(state, id), |token| Ok(Some(token)))
}

/// Gives the id and the lease of each holder's token.
pub(crate) fn each_of_leases(
    state: &dyn journal::State,
    mut visit: impl FnMut(&str, lease::LeaseId),
) -> journal::Result<()> {
    LEASE_TOKENS.each(state, |id, token| {
        token.lease_id.iter().flat_map(|lease| lease.parse()).for_each(|lease| visit(id, lease));
        Ok(())
    })
}

/// Removes a holder's token, along with its lease.
pub(crate) fn forget(tables: &mut dyn Tables, id: &str) -> journal::Result<()> {
    LEASE_TOKENS.delete(tables, id)
}

#[derive(Serialize, Deserialize)]
struct TokenCreated {
    token: Token,
}

impl Event for TokenCreated {
    const KIND: &'static str = "token.created";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        let table = if self.token.lease_id.is_some() { LEASE_TOKENS } else { ROLE_TOKENS };
        table.put(tables, &self.token.id, &self.token)
    }

    fn terms(&self, add: &mut dyn FnMut(&'static str, &str)) {
        self.token.lease_id.iter().for_each(|id| add("lease", id));
    }
}

impl Evidence for TokenCreated {
    fn summary(&self) -> String {
        let Token { id, role, name, .. } = &self.token;
        let name = name.as_deref().map(|name| format!(" for {}", quote(name)));
        format!("{role} token {id} created{}", name.unwrap_or_default())
    }
}

#[derive(Serialize, Deserialize)]
struct TokenRevoked {
    token_id: String,
    by: String,
}

impl Event for TokenRevoked {
    const KIND: &'static str = "token.revoked";
    const CHANGES_STATE: bool = true;

    fn apply(&self, _: EvidenceId, _: Time, tables: &mut dyn Tables) -> journal::Result<()> {
        ROLE_TOKENS.delete(tables, &self.token_id)?;
        LEASE_TOKENS.delete(tables, &self.token_id)
    }
}

impl Evidence for TokenRevoked {
    fn summary(&self) -> String {
        format!("token {} revoked", self.token_id)
    }
}

pub(crate) fn operations(catalogue: &mut impl Catalogue) {
    catalogue.add::<CreateToken>();
    catalogue.add::<CreateLeaseToken>();
    catalogue.add::<ListTokens>();
    catalogue.add::<RevokeToken>();
}

pub(crate) fn register(registry: Registry) -> Registry {
    registry.with::<TokenCreated>().with::<TokenRevoked>()
}
