//! `release keygen` and `release sign`, with cosign's key files and its password variable.

use std::env;
use std::io::{self, IsTerminal as _};
use std::os::unix::ffi::OsStringExt as _;
use std::path::{Path, PathBuf};

use ambitgate::files::{self, shown};
use ambitgate::{Error, Result};
use ambitgate_core::text::Printable;
use ambitgate_corpus::keys;
use ambitgate_signing::SigningKey;
use clap::Args;

use crate::trust::PathArgs;
use crate::{Context, Exit, input};

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate release keygen --out docs")]
pub(crate) struct Keygen {
    /// Write PREFIX.key and PREFIX.pub. Neither may exist
    #[arg(long, value_name = "PREFIX")]
    out: PathBuf,
}

impl Keygen {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let prompts = ["Password for the new key: ", "The same again: "];
        let pair = keys::generate(&self.out, || password(&prompts))?;
        context.report(&pair, |out| {
            let [private, public] = [&pair.private_key, &pair.public_key].map(|it| Printable(it));
            writeln!(out, "wrote {private}, which signs releases: keep it secret")?;
            writeln!(out, "wrote {public}, which gates trust")
        })
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  ambitgate release sign release --key docs.key")]
pub(crate) struct Sign {
    #[command(flatten)]
    release: PathArgs,
    /// The private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

impl Sign {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (manifest, signature) = self.release.files();
        let signed = keys::sign(&manifest, &signature, &self.key, signing_key)?;
        context.report(&signed, |out| {
            writeln!(out, "signed release {} in {}", signed.edition, shown(&signature))
        })
    }
}

pub(super) fn signing_key(path: &Path) -> Result<SigningKey> {
    let name = input::name(path);
    let ask = || password(&[&format!("Password for {name}: ")]);
    keys::open(path, &name, |path| input::read(path, files::SMALL), ask)
}

/// The variable, else what is typed at each of the prompts.
fn password(prompts: &[&str]) -> Result<Vec<u8>> {
    if let Some(password) = env::var_os(keys::PASSWORD_VARIABLE) {
        return Ok(password.into_vec());
    }
    let missing = |why: &str| {
        let error = Error::invalid("password_missing", why);
        error.help("set COSIGN_PASSWORD to the key's password; it may be empty")
    };
    if !io::stdin().is_terminal() {
        return Err(missing("there is no terminal to ask for the key's password"));
    }
    let typed: io::Result<Vec<_>> = prompts.iter().map(rpassword::prompt_password).collect();
    let mut typed = typed.map_err(|error| missing(&format!("cannot read a password: {error}")))?;
    typed.dedup();
    let [password] = typed.try_into().map_err(|_| missing("the two passwords differ"))?;
    Ok(password.into_bytes())
}
