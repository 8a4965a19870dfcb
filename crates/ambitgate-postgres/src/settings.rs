//! libpq's settings: from the URL, else from the service that is named, else from the environment.

use std::collections::HashMap;
use std::path::PathBuf;

use ambitgate_core::text::quote;

use crate::{service, url};

/// The values of a keyword that can be honoured.
enum Values {
    Any,
    Only(&'static [&'static str]),
}
use Values::{Any, Only};

const UNSUPPORTED: Values = Only(&[]);

/// Every keyword of libpq 18, with its environment variable.
const KEYWORDS: &[(&str, &str, Values)] = &[
    ("application_name", "PGAPPNAME", Any),
    ("channel_binding", "PGCHANNELBINDING", Any),
    ("client_encoding", "PGCLIENTENCODING", Only(&["UTF8", "UTF-8", "utf8", "utf-8", "auto"])),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Any),
    ("dbname", "PGDATABASE", Any),
    ("fallback_application_name", "", Any),
    ("gssdelegation", "PGGSSDELEGATION", Only(&["0"])),
    ("gssencmode", "PGGSSENCMODE", Only(&["disable", "prefer"])),
    ("gsslib", "PGGSSLIB", UNSUPPORTED),
    ("host", "PGHOST", Any),
    ("hostaddr", "PGHOSTADDR", Any),
    ("keepalives", "", Any),
    ("keepalives_count", "", Any),
    ("keepalives_idle", "", Any),
    ("keepalives_interval", "", Any),
    ("krbsrvname", "PGKRBSRVNAME", UNSUPPORTED),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", Any),
    ("max_protocol_version", "PGMAXPROTOCOLVERSION", Only(&["3.0", "3.2", "latest"])),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", Only(&["3.0"])),
    ("oauth_client_id", "", UNSUPPORTED),
    ("oauth_client_secret", "", UNSUPPORTED),
    ("oauth_issuer", "", UNSUPPORTED),
    ("oauth_scope", "", UNSUPPORTED),
    ("options", "PGOPTIONS", Any),
    ("passfile", "PGPASSFILE", Any),
    ("password", "PGPASSWORD", Any),
    ("port", "PGPORT", Any),
    ("replication", "", Only(&["0", "false", "no", "off"])),
    ("require_auth", "PGREQUIREAUTH", UNSUPPORTED),
    ("requirepeer", "PGREQUIREPEER", UNSUPPORTED),
    ("scram_client_key", "", UNSUPPORTED),
    ("scram_server_key", "", UNSUPPORTED),
    ("service", "PGSERVICE", Any),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", Any),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", Any),
    ("sslcert", "PGSSLCERT", Any),
    ("sslcertmode", "PGSSLCERTMODE", Any),
    ("sslcompression", "PGSSLCOMPRESSION", Only(&["0"])),
    ("sslcrl", "PGSSLCRL", Any),
    ("sslcrldir", "PGSSLCRLDIR", UNSUPPORTED),
    ("sslkey", "PGSSLKEY", Any),
    ("sslkeylogfile", "", UNSUPPORTED),
    ("sslmode", "PGSSLMODE", Any),
    ("sslnegotiation", "PGSSLNEGOTIATION", Any),
    ("sslpassword", "", UNSUPPORTED),
    ("sslrootcert", "PGSSLROOTCERT", Any),
    ("sslsni", "PGSSLSNI", Any),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", Any),
    ("tcp_user_timeout", "", Any),
    ("user", "PGUSER", Any),
];

/// Variables that set one of the server's parameters.
const PARAMETERS: [(&str, &str); 3] =
    [("PGDATESTYLE", "datestyle"), ("PGTZ", "timezone"), ("PGGEQO", "geqo")];

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Settings {
    /// By keyword: the value, and how a message names the setting.
    given: HashMap<&'static str, (String, String)>,
    home: Option<PathBuf>,
}

impl Settings {
    pub fn read(url: &str, environment: Environment<'_>) -> Result<Self, String> {
        let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
        let home = variable("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        let mut settings = Self { given: HashMap::new(), home };
        for (keyword, value) in url::parse(url)?.into_iter().rev() {
            settings.offer(&keyword, value, "")?;
        }
        if let Some(name) = settings.get("service").map(Into::into).or(variable("PGSERVICE")) {
            let own = variable("PGSERVICEFILE").map(PathBuf::from);
            let own = own.or_else(|| settings.in_home(".pg_service.conf"));
            let shared = variable("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into());
            let shared = PathBuf::from(shared).join("pg_service.conf");
            let files = Vec::from_iter(own.into_iter().chain([shared]));
            for (keyword, value) in service::find(&name, &files)? {
                settings.offer(
                    &keyword,
                    value,
                    &format!(" (from the service {})", quote(&name)),
                )?;
            }
        }
        for (keyword, name, _) in KEYWORDS.iter().filter(|(_, name, _)| !name.is_empty()) {
            if let Some(value) = variable(name) {
                settings.offer(keyword, value, &format!(" (from {name})"))?;
            }
        }
        if variable("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            settings.offer("sslmode", "require".into(), " (from PGREQUIRESSL)")?;
        }
        for (name, parameter) in PARAMETERS {
            if let Some(value) = variable(name).filter(|it| !it.eq_ignore_ascii_case("default")) {
                let value = value.replace('\\', "\\\\").replace(' ', "\\ ");
                settings.given.entry("options").or_default().0 +=
                    &format!(" -c {parameter}={value}");
            }
        }
        Ok(settings)
    }

    /// Takes a value, unless the keyword has one already.
    fn offer(&mut self, keyword: &str, value: String, origin: &str) -> Result<(), String> {
        let Some((keyword, _, values)) = KEYWORDS.iter().find(|known| known.0 == keyword) else {
            return Err(format!("{}{origin} is not a setting of libpq", quote(keyword)));
        };
        let (value, name) =
            self.given.entry(keyword).or_insert((value, format!("{keyword}{origin}")));
        match values {
            Only([]) if !value.is_empty() => Err(format!("{name} is not supported")),
            Only(honoured) if !value.is_empty() && !honoured.contains(&value.as_str()) => {
                Err(format!("{name} is supported only as {}", honoured.join(", ")))
            }
            _ => Ok(()),
        }
    }

    /// An empty value in the URL hides the environment's, and stands for the default.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.given.get(keyword).map(|(value, _)| value.as_str()).filter(|value| !value.is_empty())
    }

    /// The keyword, and where its value came from unless that is the URL.
    pub fn name(&self, keyword: &str) -> String {
        self.given.get(keyword).map_or(keyword, |(_, name)| name).into()
    }

    pub fn choice<T: Copy>(&self, keyword: &str, among: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(value) = self.get(keyword) else { return Ok(None) };
        let chosen = among.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
        chosen.map(|(_, meaning)| Some(*meaning)).ok_or_else(|| {
            let names = Vec::from_iter(among.iter().map(|(name, _)| *name)).join(", ");
            format!("{} is {}; use one of {names}", self.name(keyword), quote(value))
        })
    }

    /// A negative number counts as zero.
    pub fn number(&self, keyword: &str) -> Result<Option<u32>, String> {
        let parsed = self.get(keyword).map(|value| value.trim().parse::<i32>()).transpose();
        let number = parsed.map_err(|_| format!("{} must be a number", self.name(keyword)))?;
        Ok(number.map(|number| number.max(0).unsigned_abs()))
    }

    pub fn list(&self, keyword: &str) -> Vec<&str> {
        self.get(keyword).map_or(Vec::new(), |list| list.split(',').collect())
    }

    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.home.as_ref().map(|home| home.join(path))
    }
}
