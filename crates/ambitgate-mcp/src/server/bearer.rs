//! The token for an HTTP server: where it comes from, and what to say when it is refused.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fmt};

use ambitgate::{Error, Result, files};
use ambitgate_core::text::{self, Printable, quote, shorten};
use derive_more::Display;
use parking_lot::Mutex;
use reqwest::header::{HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};

/// Where a bearer token comes from. A file or a command is read again when the server refuses it.
#[derive(Display)]
pub enum TokenSource {
    #[display("the variable {}", quote(_0))]
    Variable(String),
    #[display("the file {}", files::shown(_0))]
    File(PathBuf),
    /// A line for the shell, which prints the token.
    #[display("the --bearer-command")]
    Command(String),
}

pub(super) struct Bearer {
    source: TokenSource,
    header: Mutex<HeaderValue>,
    /// Held for as long as a command runs, so the event loop never takes it.
    renewing: Mutex<()>,
}

impl Bearer {
    pub fn new(source: TokenSource) -> Result<Self> {
        Ok(Self { header: Mutex::new(source.read()?), source, renewing: Mutex::default() })
    }

    pub fn header(&self) -> HeaderValue {
        self.header.lock().clone()
    }

    /// Another header than the `refused` one, if there is one. Calls that were refused together
    /// share one renewal.
    pub fn renew(&self, refused: &HeaderValue) -> Result<Option<HeaderValue>> {
        let _one_at_a_time = self.renewing.lock();
        if self.header() == refused {
            let renewed = self.source.read()?;
            *self.header.lock() = renewed;
        }
        Ok(Some(self.header()).filter(|header| header != refused))
    }
}

/// What the server asks for and how to give it, if `response` refuses the credentials.
pub(super) fn refusal(response: &Response, bearer: Option<&Bearer>) -> Option<String> {
    let (status, challenges) = (response.status(), response.headers().get_all(WWW_AUTHENTICATE));
    let challenges = challenges.iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let mut asked = challenges.collect::<Vec<_>>().join(", ");
    if status != StatusCode::UNAUTHORIZED && (status != StatusCode::FORBIDDEN || asked.is_empty()) {
        return None;
    }
    // A server may quote the token, and this text goes to the model.
    if let Some(header) = bearer.map(Bearer::header) {
        let token = header.to_str().unwrap_or_default().trim_start_matches("Bearer ");
        asked = asked.replace(token, "[token]");
    }
    if !asked.is_empty() {
        asked = format!(" and asks for `{}`", Printable(&shorten(&asked, 600)));
    }
    let remedy = match bearer.map(|bearer| &bearer.source) {
        None => {
            "give the gateway a token with --bearer-env, --bearer-file or --bearer-command".into()
        }
        Some(source @ TokenSource::Variable(_)) => format!(
            "it does not accept the token from {source}; one from --bearer-file or \
             --bearer-command is renewed when it expires"
        ),
        Some(source) => format!("have {source} give a token that it accepts"),
    };
    Some(format!("the server answered {status}{asked}; {remedy}"))
}

impl TokenSource {
    fn read(&self) -> Result<HeaderValue> {
        let failed = |why: &dyn fmt::Display| Error::invalid("usage", format!("{self} {why}"));
        let text = match self {
            Self::Variable(name) => {
                let token = env::var(name).ok().filter(|token| !token.trim().is_empty());
                token.ok_or_else(|| failed(&"is not set"))?
            }
            Self::File(path) => files::read_text(path, files::SMALL)?,
            Self::Command(line) => {
                // Standard input is the client's, and standard error may hold the token.
                let mut shell = Command::new("/bin/sh");
                shell.args(["-c", line]).stdin(Stdio::null()).stderr(Stdio::null());
                let output = shell.output().map_err(|error| failed(&error))?;
                if !output.status.success() {
                    return Err(failed(&format!(
                        "ended with {}; run it to see why",
                        output.status
                    )));
                }
                text::decode(&output.stdout).map_err(|error| failed(&error))?.into()
            }
        };
        let token = Some(text::without_bearer(text.trim()))
            .filter(|token| !token.is_empty() && token.is_ascii());
        let header = token.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
        let mut header = header.ok_or_else(|| failed(&"does not give a token on one line"))?;
        header.set_sensitive(true);
        Ok(header)
    }
}
