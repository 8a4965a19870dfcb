//! Masks secrets in what a server sends. Lengths do not change, so no framing is disturbed.

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};

use super::Secret;

const MASK: u8 = b'*';

/// Reads one stream, in which a secret may be split between pieces.
pub(crate) struct Scrubber {
    secrets: Vec<Arc<Secret>>,
    withheld: Bytes,
}

impl Scrubber {
    pub fn new(secrets: Vec<Arc<Secret>>) -> Self {
        Self { secrets, withheld: Bytes::new() }
    }

    pub fn has_secrets(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// What can be passed on. Unless this piece `is_last`, the start of a secret waits for the next.
    pub fn next(&mut self, piece: Bytes, is_last: bool) -> Bytes {
        let withheld = std::mem::take(&mut self.withheld);
        let bytes = if withheld.is_empty() { piece } else { [withheld, piece].concat().into() };
        let mut bytes = self.masked(&bytes).map_or(bytes, Bytes::from);
        if !is_last {
            let unfinished = self.secrets.iter().map(|secret| secret.unfinished(&bytes)).max();
            self.withheld = bytes.split_off(bytes.len() - unfinished.unwrap_or(0));
        }
        bytes
    }

    pub fn fields(&self, fields: &mut HeaderMap) {
        let is_telling = |name: &&HeaderName| self.masked(name.as_ref()).is_some();
        for name in Vec::from_iter(fields.keys().filter(is_telling).cloned()) {
            fields.remove(name);
        }
        for value in fields.values_mut() {
            if let Some(masked) = self.masked(value.as_bytes()) {
                *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static(""));
            }
        }
    }

    /// `None` if there is nothing to mask.
    pub fn masked(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut masked = None;
        for found in self.secrets.iter().flat_map(|secret| secret.find_all(bytes)) {
            masked.get_or_insert_with(|| bytes.to_vec())[found].fill(MASK);
        }
        masked
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;

    const SECRET: &str = "sk-sk-a/b+c=0123456789";

    fn scrubber() -> Scrubber {
        Scrubber::new(vec![Secret::new(SECRET).unwrap().into()])
    }

    #[test]
    fn the_result_is_the_same_however_the_bytes_are_split() {
        let mut random = fastrand::Rng::with_seed(20);
        let words = [SECRET, "sk-", "s", " ", "\n", &SECRET[..15], "x"];
        for _ in 0..2000 {
            let text: String = (0..8).map(|_| random.choice(words).unwrap()).collect();
            let (mut scrubber, mut rest, mut passed) =
                (scrubber(), Bytes::from(text.clone()), vec![]);
            while !rest.is_empty() {
                passed.extend(
                    scrubber.next(rest.split_to(random.usize(..=rest.len().min(30))), false),
                );
            }
            passed.extend(scrubber.next(Bytes::new(), true));
            assert_eq!(passed, text.replace(SECRET, &"*".repeat(SECRET.len())).as_bytes());
        }
    }

    #[test]
    fn other_spellings_are_masked() {
        let basic =
            ["", "a:", "ab:", "abc:"].map(|it| BASE64_STANDARD.encode([it, SECRET].concat()));
        let others =
            ["sk-sk-a%2fb%2Bc%3D0123456789", r"sk-sk-a\/b+c=0123456789", "SK-SK-A/B+C=0123456789"];
        for echo in basic.iter().map(String::as_str).chain(others) {
            let masked = scrubber().masked(echo.as_bytes()).unwrap();
            assert!(masked.iter().filter(|byte| **byte == MASK).count() >= SECRET.len(), "{echo}");
        }
    }

    #[test]
    fn an_event_is_never_held_back_and_a_right_guess_waits_as_long_as_a_wrong_one() {
        let passed = |text: &'static str| scrubber().next(text.into(), false);
        assert_eq!(passed("data: sk-sk\n\n"), "data: sk-sk\n\n");
        assert_eq!([passed("a sk-sk-a/"), passed("a sk-sk-b/")], ["a ", "a "]);
    }
}
