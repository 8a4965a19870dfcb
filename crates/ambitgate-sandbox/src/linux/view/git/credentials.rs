//! Which of git's settings hold a credential. Any tool can keep one there, under any name.

use super::config::Setting;

/// A setting's name holds one of these, or ends with one of the next.
const WORDS: [&str; 7] =
    ["cookie", "credential", "extraheader", "passphrase", "passw", "secret", "token"];
const ENDINGS: [&str; 5] = ["auth", "key", "pass", "pwd", "sslcert"];
/// In these sections the user picks the names.
const FREELY_NAMED: [&str; 5] = ["alias", "color", "pager", "pretty", "trailer"];
/// Every commit shows it, however much it looks like a token.
const IDENTITY: [&str; 3] = ["author", "committer", "user"];
const PUBLIC_KEYS: [&str; 2] = ["pinnedpubkey", "signingkey"];

/// What stands before a secret in a header, a query or a command line, and how some tokens begin.
const MARKS: [&str; 11] = [
    "authorization: ",
    "bearer ",
    "glpat-",
    "key: ",
    "key=",
    "password=",
    "secret=",
    "token: ",
    "token=",
    "xoxb-",
    "xoxp-",
];
/// So many letters and digits in a row are no word.
const MIN_TOKEN_LENGTH: usize = 20;

pub fn is_credential(setting: &Setting) -> bool {
    let Setting { section, name, .. } = setting;
    if holds_secret(&setting.subsection_text()) {
        return true;
    }
    let is_identity = IDENTITY.contains(&section.as_str()) && (name == "name" || name == "email");
    if is_identity || setting.as_bool().is_some() || PUBLIC_KEYS.contains(&name.as_str()) {
        return false;
    }
    let is_named = WORDS.iter().any(|word| name.contains(word))
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || name == "pat";
    (is_named && !FREELY_NAMED.contains(&section.as_str())) || holds_secret(&setting.text())
}

fn holds_secret(text: &str) -> bool {
    let text = text.to_lowercase();
    let is_marked = |mark: &&str| {
        text.split(*mark).skip(1).any(|after| after.starts_with(|c: char| c.is_alphanumeric()))
    };
    // A path may have a digest in it, as in the Nix store.
    let is_path = |word: &str| word.trim_start_matches("gitdir:").starts_with(['/', '~']);
    let words = text.split([' ', '\t', '\n', '!', '"', '\'']).filter(|word| !is_path(word));
    let mut runs = words.flat_map(|word| word.split(|c: char| !c.is_ascii_alphanumeric()));
    let is_token =
        |run: &str| run.len() >= MIN_TOKEN_LENGTH && run.contains(|c: char| c.is_ascii_digit());
    has_login(&text) || MARKS.iter().any(is_marked) || runs.any(is_token)
}

/// Over HTTP, a token often stands in the user's place.
fn has_login(text: &str) -> bool {
    text.match_indices("://").any(|(at, _)| {
        let authority = text[at + 3..].split(['/', ' ']).next().unwrap_or_default();
        let is_http = text[..at].trim_end_matches('s').ends_with("http");
        authority.rsplit_once('@').is_some_and(|(login, _)| is_http || login.contains(':'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(listed: &str) -> bool {
        is_credential(&Setting::parse(listed.as_bytes()).unwrap())
    }

    #[test]
    fn a_credential_is_known_by_its_name_or_its_shape() {
        for listed in [
            "http.https://a.test/.extraheader\nX-Own: a",
            "github.oauth-token\na",
            "sendemail.smtppass\n1234",
            "jira.apikey\na",
            "url.https://word@a.test/.insteadof\nhttps://a.test/",
            "remote.a.url\nssh://me:word@a.test/a",
            "lfs.url\nhttps://a.test/?private_token=a",
            "alias.open\n!curl -H 'Authorization: Bearer a' a.test",
            "tool.login\nghp_0123456789abcdefghijklmnop",
        ] {
            assert!(judged(listed), "{listed}");
        }
    }

    #[test]
    fn what_only_looks_like_one_is_kept() {
        for listed in [
            "user.signingkey\n0123456789ABCDEF0123456789ABCDEF01234567",
            "user.email\n12345+me@users.a.test",
            "interactive.singlekey\ntrue",
            "trailer.sign.key\nSigned-off-by",
            "secrets.patterns\npassword=.+|ghp_[0-9a-zA-Z]{36}",
            "alias.token\n!tool --token=$TOKEN",
            "remote.a.url\nssh://git@a.test/a",
            "filter.lfs.clean\n/nix/store/0123456789abcdefghijklmnopqrstuv-git-lfs/bin/git-lfs clean",
        ] {
            assert!(!judged(listed), "{listed}");
        }
    }
}
