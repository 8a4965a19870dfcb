//! A secret, and the spellings in which a server may echo it.

use std::ops::{Range, RangeInclusive};

use aho_corasick::{AhoCorasick, MatchKind};
use ambitgate_core::text::without_bearer;
use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A shorter one would turn up in answers by chance, and be masked there.
const LENGTH: RangeInclusive<usize> = 8..=16 << 10;
/// All but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// How much of a spelling decides whether bytes are held back. If all of it did, an agent could
/// learn the secret from the delay of each guess that it has a server echo.
const COMPARED: usize = 3;

/// It has no `Debug` and no `Display`.
pub(crate) struct Secret {
    value: String,
    spellings: Vec<String>,
    finder: AhoCorasick,
}

impl Secret {
    pub fn new(value: &str) -> Result<Self, String> {
        if !LENGTH.contains(&value.len()) || !value.bytes().all(|it| matches!(it, b' '..=b'~')) {
            let (least, most) = LENGTH.into_inner();
            return Err(format!("a secret is one line of {least} to {most} ASCII characters"));
        }
        let whole = value.to_owned();
        // A server may echo the token without its scheme.
        let value =
            Some(without_bearer(value)).filter(|it| LENGTH.contains(&it.len())).unwrap_or(value);
        let in_json = value.replace('\\', r"\\").replace('"', "\\\"");
        let in_query = utf8_percent_encode(value, RESERVED).to_string();
        let mut spellings = vec![value.into(), in_json.replace('/', r"\/"), in_json];
        spellings.extend([in_query.replace("%20", "+"), in_query.replace("%2F", "/"), in_query]);
        // In Basic authentication it can start at any of three places in a group of base64.
        for before in 0..3 {
            let padded = [&[0; 2][..before], value.as_bytes()].concat();
            let own = (before * 8).div_ceil(6)..padded.len() * 8 / 6;
            let alphabets = [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD];
            spellings.extend(alphabets.map(|it| it.encode(&padded)[own.clone()].to_owned()));
        }
        spellings.sort();
        spellings.dedup();
        let mut finder = AhoCorasick::builder();
        let finder = finder.ascii_case_insensitive(true).match_kind(MatchKind::LeftmostLongest);
        let finder = finder.build(&spellings).map_err(|error| error.to_string())?;
        Ok(Self { value: whole, spellings, finder })
    }

    pub fn expose(&self) -> &str {
        &self.value
    }

    pub fn expose_for_query(&self) -> String {
        utf8_percent_encode(&self.value, RESERVED).to_string()
    }

    pub fn find_all<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
        self.finder.find_iter(bytes).map(|found| found.range())
    }

    /// How many of the last bytes may be the start of the secret. A line's end never is.
    pub fn unfinished(&self, bytes: &[u8]) -> usize {
        let longest = self.finder.max_pattern_len();
        let line = bytes.iter().rev().take(longest).take_while(|it| !it.is_ascii_control()).count();
        let may_start = |length: &usize| {
            let start = &bytes[bytes.len() - length..][..COMPARED.min(*length)];
            self.spellings.iter().any(|spelling| {
                *length < spelling.len()
                    && spelling.as_bytes()[..start.len()].eq_ignore_ascii_case(start)
            })
        };
        (1..=line).rev().find(may_start).unwrap_or(0)
    }
}
