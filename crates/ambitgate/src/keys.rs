//! The home's own keys, and replacing them.

use ambitgate_journal::{self as journal, Checkpoint, LogKey, LogVerifier};

use crate::{Engine, Error, Home, Result, files};

/// One secret key; for a moment during a rotation, two.
const SECRET: &str = "journal.key";
/// The same keys without their secrets, for a copy of the home that an auditor gets.
const PUBLIC: &str = "journal.pub";

pub(crate) fn has_log_key(home: &Home) -> bool {
    home.key_file(SECRET).exists()
}

/// Whether the home says which key signs its journal.
pub(crate) fn knows_log_key(home: &Home) -> bool {
    has_log_key(home) || home.key_file(PUBLIC).exists()
}

/// The public keys that a request gives.
pub(crate) fn parse_log_keys(texts: &[String]) -> Result<Vec<LogVerifier>> {
    texts
        .iter()
        .map(|text| text.parse().map_err(|error| Error::invalid("key_invalid", error)))
        .collect()
}

/// The home's log key, made on first use.
pub(crate) fn log_key(home: &Home) -> Result<LogKey> {
    // The secret is written first, so this is no first use, even in a race.
    let has_public_key = home.key_file(PUBLIC).exists();
    if has_public_key && !has_log_key(home) {
        return Err(damaged(home, SECRET, journal::Error::Invalid("is missing".into())));
    }
    let text = home.secret(SECRET, || Ok(LogKey::generate()?.to_secret_text() + "\n"))?;
    let key: LogKey = text
        .lines()
        .next()
        .unwrap_or_default()
        .parse()
        .map_err(|error| damaged(home, SECRET, error))?;
    if !has_public_key {
        // Keys may be mounted read-only, and nothing but an auditor's convenience depends on this.
        let _ = files::create(&home.key_file(PUBLIC), format!("{}\n", key.verifier()).as_bytes());
    }
    Ok(key)
}

/// What the key file holds now, which another process may have rotated.
pub(crate) fn log_keys_now(home: &Home) -> journal::Result<Vec<LogKey>> {
    let text = files::read_text(&home.key_file(SECRET), files::SMALL);
    text.map_err(|error| journal::Error::Unavailable(error.reason))?
        .lines()
        .map(str::parse)
        .collect()
}

fn damaged(home: &Home, name: &str, error: journal::Error) -> Error {
    Error::unavailable("key_invalid", error)
        .about(files::shown(&home.key_file(name)))
        .help("restore it from a backup")
}

/// The public key that the home says its journal is signed with.
pub(crate) fn log_verifier(engine: &Engine) -> Result<LogVerifier> {
    let home = engine.home();
    let mut keys = match log_keys_now(home) {
        Ok(secrets) => secrets.iter().map(LogKey::verifier).collect(),
        Err(_) => {
            let text = files::read_text(&home.key_file(PUBLIC), files::SMALL);
            let text =
                text.map_err(|error| error.help("give a log key: what `journal key` printed"))?;
            let keys = text.lines().map(str::parse).collect::<journal::Result<Vec<LogVerifier>>>();
            keys.map_err(|error| damaged(home, PUBLIC, error))?
        }
    };
    if keys.len() > 1 {
        let head: Checkpoint = engine.journal().checkpoint()?.parse()?;
        keys.sort_by_key(|key| head.is_signed_by(key));
    }
    keys.pop().ok_or_else(|| damaged(home, SECRET, journal::Error::Invalid("has no key".into())))
}

/// Runs a check of the journal with the `given` keys, or else with the home's.
///
/// Another process may rotate the key meanwhile, and the new head would then look forged. So a
/// check that does not hold is run again if the home's key has changed.
pub(crate) fn with_log_keys<T>(
    engine: &Engine,
    given: &[LogVerifier],
    check: impl Fn(&[LogVerifier]) -> Result<T>,
    holds: impl Fn(&T) -> bool,
) -> Result<T> {
    if !given.is_empty() {
        return check(given);
    }
    loop {
        let key = [log_verifier(engine)?];
        let found = check(&key);
        if found.as_ref().is_ok_and(&holds) || [log_verifier(engine)?] == key {
            return found;
        }
    }
}

/// Signs with a new log key from now on, and deletes the old secret. Returns the new public key.
///
/// Old receipts still check with the old public key, which the journal keeps. A crash at any
/// step is safe, because a writer signs with whichever key on disk signed the head.
pub fn rotate_log_key(engine: &Engine) -> Result<LogVerifier> {
    let home = engine.home();
    let _lock = files::lock(&home.key_file("rotation.lock"))?;
    let save = |keys: &[&LogKey]| {
        let public: String = keys.iter().map(|key| format!("{}\n", key.verifier())).collect();
        let secret: String = keys.iter().map(|key| key.to_secret_text() + "\n").collect();
        files::replace(&home.key_file(PUBLIC), public.as_bytes())?;
        files::replace(&home.key_file(SECRET), secret.as_bytes())
    };
    let old = engine.journal().key()?;
    let new = old.successor()?;
    save(&[&old, &new])?;
    engine.journal().rotate_key(new.clone())?;
    save(&[&new])?;
    Ok(new.verifier())
}
