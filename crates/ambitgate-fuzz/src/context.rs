//! Strict JSON, time, and what the gate reads.

use ambitgate::api::Wire as _;
use ambitgate::gate::GateRequest;
use ambitgate_core::context::Manifest;
use ambitgate_core::{Period, Time, json};
use ambitgate_testkit::release::{FRESH, STALE, candidate, manifest};
use serde_json::{Value, json};

use crate::{Target, round_trip, seeds};

pub const JSON: Target = Target {
    name: "json",
    seeds: || seeds([r#"{"a":[1,-2.5e3,true,null],"b":{"\u00e9\ud83d\ude00":"\n"}}"#, "[[1e30]]"]),
    run: |bytes| match (json::parse(bytes), serde_json::from_slice::<Value>(bytes)) {
        (Ok(ours), theirs) => {
            assert_eq!(Some(&ours), theirs.ok().as_ref());
            assert_eq!(json::parse_saved(bytes).as_ref(), Ok(&ours));
            let canonical = json::canonical(&ours);
            assert_eq!(json::canonical(&json::parse(&canonical).unwrap()), canonical);
        }
        (Err(error), Ok(_)) => assert!(error.message.starts_with("duplicate key"), "{error}"),
        (Err(_), Err(_)) => drop(json::parse_saved(bytes)),
    },
};

pub const TIME: Target = Target {
    name: "time",
    seeds: || seeds(["2027-03-01T12:30:45.123456+05:30", "9999-12-31T23:59:59Z", "180d", "1y 2mo"]),
    run: |bytes| {
        round_trip::<Time>(bytes);
        round_trip::<Period>(bytes);
        if let Some(period) = crate::parsed::<Period>(bytes) {
            assert!(period.before(now()) <= now() && now() <= period.after(now()));
        }
    },
};

pub const MANIFEST: Target = Target {
    name: "release-manifest",
    seeds: || seeds([release(), format!("{:#}", manifest("r2", &[("é\n.md", FRESH)]))]),
    run: |bytes| {
        let Ok(manifest) = Manifest::parse(bytes) else { return };
        let document = json::parse(bytes).unwrap();
        let states = document["source_states"].as_array().unwrap();
        assert_eq!(manifest.sources().len(), states.len());
        for state in states {
            assert!(manifest.source(state["source_id"].as_str().unwrap()).is_some());
        }
        let rendered = Manifest::render(manifest.header(), manifest.sources());
        assert!(Manifest::parse(&rendered).unwrap().sources().eq(manifest.sources()));
    },
};

pub const REQUEST: Target = Target {
    name: "gate-request",
    seeds: || {
        let all = json!([candidate("r1", "a.md"), candidate("r1", "é\n.md")]);
        let named = json!({"request_id": "q", "corpus": "c", "lease_id": null, "candidates": all});
        seeds([all.to_string(), named.to_string()])
    },
    run: |bytes| {
        let request = GateRequest::parse(bytes);
        let Ok(candidates) = &request.candidates else { return };
        let document = json::parse_saved(bytes).unwrap();
        assert_eq!(&json!(candidates), document.get("candidates").unwrap_or(&document));
        let sent_on = GateRequest::parse(&request.encode().unwrap());
        assert!(sent_on.candidates.unwrap().iter().eq(candidates.iter()));
    },
};

/// The manifest of `r1`, with a fresh source and an expired one.
pub fn release() -> String {
    manifest("r1", &[("a.md", FRESH), ("old.md", STALE)]).to_string()
}

pub fn now() -> Time {
    "2027-01-01T00:00:00Z".parse().unwrap()
}
