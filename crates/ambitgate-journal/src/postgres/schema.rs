//! Creating the tables, and granting a role the use of them.

use super::pool::Session;
use crate::{Error, Result};

/// The statements that lead to each version, from 1 on. A released one never changes. Version 1
/// serves for all but pruning, so a role that cannot upgrade it goes on working.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];
const VERSION: i64 = MIGRATIONS.len() as i64;

/// Creates the schema. Where it is there already, this needs no privilege.
pub(super) fn migrate(session: &Session<'_>) -> Result<()> {
    if version(session)? == 0 {
        session.transaction(|| {
            // Replicas may start together. The key is "ambitgat" in ASCII.
            session.script("SELECT pg_advisory_xact_lock(x'616d626974676174'::bigint)")?;
            match MIGRATIONS.get(version(session)? as usize..).unwrap_or_default() {
                [] => Ok(()),
                missing => session.script(&format!(
                    "CREATE SCHEMA IF NOT EXISTS ambitgate; {}
                    UPDATE ambitgate.format SET version = {VERSION}",
                    missing.concat()
                )),
            }
        })?;
    }
    check(session)
}

/// Brings version 1 to version 2, which no older program opens. It takes the tables' owner.
pub(super) fn add_pruning(session: &Session<'_>) -> Result<()> {
    session.script(&format!("{} UPDATE ambitgate.format SET version = 2", MIGRATIONS[1]))
}

/// Fails unless the schema is there and of a known version.
pub(super) fn check(session: &Session<'_>) -> Result<()> {
    match version(session)? {
        1..=VERSION => Ok(()),
        0 => Err(Error::Invalid("the database holds no journal".into())),
        found => Err(Error::Format { found, known: VERSION }),
    }
}

pub(super) fn version(session: &Session<'_>) -> Result<i64> {
    let exists =
        "SELECT true FROM pg_tables WHERE schemaname = 'ambitgate' AND tablename = 'format'";
    if session.value::<bool>(exists, &[])?.is_none() {
        return Ok(0);
    }
    Ok(session.value("SELECT version FROM ambitgate.format", &[])?.unwrap_or(0))
}

/// What a database role may do with the journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Read everything and append, but neither change nor delete a record or a blob.
    Service,
    /// As the service, and delete records and blobs too.
    Pruner,
    /// Read all evidence, but no held value.
    Auditor,
}

pub(super) fn grant(session: &Session<'_>, name: &str, role: Role) -> Result<()> {
    let name: String = session.value("SELECT quote_ident($1)", &[&name])?.unwrap_or_default();
    let mut grants = format!(
        "REVOKE ALL ON ALL TABLES IN SCHEMA ambitgate FROM {name};
        GRANT USAGE ON SCHEMA ambitgate TO {name};
        GRANT SELECT ON ALL TABLES IN SCHEMA ambitgate TO {name};"
    );
    if role == Role::Pruner {
        grants += &format!(
            "GRANT DELETE ON ambitgate.records, ambitgate.blobs TO {name};
            GRANT INSERT, UPDATE, DELETE ON ambitgate.remnants TO {name};"
        );
    }
    if role != Role::Auditor {
        grants += &format!(
            "GRANT INSERT ON ambitgate.records, ambitgate.blobs TO {name};
            GRANT UPDATE (head) ON ambitgate.head TO {name};
            GRANT UPDATE (last) ON ambitgate.index_progress TO {name};
            GRANT INSERT, UPDATE, DELETE
                ON ambitgate.state, ambitgate.index_blocks, ambitgate.index_counts, ambitgate.held
                TO {name};"
        );
    } else {
        grants += &format!("REVOKE ALL ON ambitgate.held FROM {name};");
    }
    session.script(&grants)
}

/// Whether `role`, or else the session's own, could change a record, or make itself able to.
pub(super) fn can_alter_records(session: &Session<'_>, role: Option<&str>) -> Result<bool> {
    let sql = "
        SELECT bool_or(role.oid IN (relowner, nspowner)
            OR has_table_privilege(role.oid, pg_class.oid, 'DELETE, TRUNCATE')
            OR has_any_column_privilege(role.oid, pg_class.oid, 'UPDATE'))
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace, pg_roles AS role
        WHERE nspname = 'ambitgate' AND relname = 'records'
            AND pg_has_role(coalesce($1, current_user), role.oid, 'MEMBER')";
    Ok(session.value(sql, &[&role])?.unwrap_or(true))
}

pub(super) fn is_owner(session: &Session<'_>, role: &str) -> Result<bool> {
    let sql = "SELECT pg_get_userbyid(relowner)::text = $1 FROM pg_class
        WHERE oid = to_regclass('ambitgate.records')";
    Ok(session.value(sql, &[&role])?.unwrap_or(false))
}
