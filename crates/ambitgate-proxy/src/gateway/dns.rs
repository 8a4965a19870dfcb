//! As much of DNS (RFC 1035) as a stub needs: one question in, at most one address out.

use std::net::Ipv4Addr;

const HEADER_LEN: usize = 12;
const MAX_LABEL_LEN: usize = 63;
/// The type `A` in the class `IN`.
const ADDRESS: [u8; 4] = [0, 1, 0, 1];
/// A name keeps its address for the whole run.
const TTL_SECONDS: u32 = 3600;

pub(super) struct Query<'a> {
    pub labels: Vec<&'a [u8]>,
    /// The header and the question, which a response repeats.
    start: &'a [u8],
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Reply {
    Address(Ipv4Addr),
    NoSuchName,
    Failure,
}

impl<'a> Query<'a> {
    /// `None` for anything but a standard query with one question.
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        let ([_, _, 0..8, _, 0, 1, ..], mut rest) = packet.split_first_chunk::<HEADER_LEN>()?
        else {
            return None;
        };
        let mut labels = Vec::new();
        loop {
            let (&length, after) = rest.split_first()?;
            let length = Some(usize::from(length)).filter(|length| *length <= MAX_LABEL_LEN)?;
            let (label, after) = after.split_at_checked(length)?;
            rest = after;
            if label.is_empty() {
                let start = packet.get(..packet.len() - rest.len() + ADDRESS.len())?;
                return Some(Self { labels, start });
            }
            labels.push(label);
        }
    }

    /// A name that has an address has no record of any other type.
    pub fn response(&self, reply: Reply) -> Vec<u8> {
        const AUTHORITATIVE_RESPONSE: u8 = 0x84;
        const RECURSION_DESIRED: u8 = 0x01;
        const RECURSION_AVAILABLE: u8 = 0x80;
        const NAME_IN_QUESTION: [u8; 2] = [0xc0, HEADER_LEN as u8];
        let (code, address) = match reply {
            Reply::Address(address) => (0, self.start.ends_with(&ADDRESS).then_some(address)),
            Reply::Failure => (2, None),
            Reply::NoSuchName => (3, None),
        };
        let mut response = self.start.to_vec();
        response[2] = AUTHORITATIVE_RESPONSE | (response[2] & RECURSION_DESIRED);
        response[3] = RECURSION_AVAILABLE | code;
        response[6..HEADER_LEN].copy_from_slice(&[0, address.is_some().into(), 0, 0, 0, 0]);
        if let Some(address) = address {
            let (ttl, address) = (TTL_SECONDS.to_be_bytes(), address.octets());
            response.extend([&NAME_IN_QUESTION[..], &ADDRESS, &ttl, &[0, 4], &address].concat());
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x02db\x04test\0\0\x01\0\x01";

    #[test]
    fn a_damaged_query_is_dropped_or_answered_and_a_response_is_never_answered() {
        assert_eq!(Query::parse(QUERY).unwrap().labels, [&b"db"[..], b"test"]);
        assert!((0..QUERY.len()).all(|end| Query::parse(&QUERY[..end]).is_none()));
        let mut random = fastrand::Rng::with_seed(53);
        for _ in 0..5000 {
            let mut packet = QUERY.to_vec();
            packet[random.usize(..QUERY.len())] = random.u8(..);
            if let Some(query) = Query::parse(&packet) {
                let response = query.response(Reply::Address(Ipv4Addr::LOCALHOST));
                assert!(response[..2] == packet[..2] && Query::parse(&response).is_none());
            }
        }
    }
}
