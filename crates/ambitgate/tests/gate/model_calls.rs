//! Model calls that rest on no PASS, and what an agent can make the gate write.

use std::fs;

use ambitgate::Digest;
use ambitgate::api::Caller;
use ambitgate::evidence::{Explain, KeptContext, Replay};
use ambitgate::gate::{Abandon, Assemble, GateRequest, ModelCall};
use ambitgate::lease::{Issue, LeaseId, Revoke};
use serde_json::json;

use crate::{Site, chunks, request};

fn call(lease_id: Option<LeaseId>) -> ModelCall {
    ModelCall {
        request_id: "q".into(),
        lease_id: lease_id.map(|id| id.to_string()),
        context_sha256: Digest::of("prompt"),
        ungated: true,
        withheld_messages: 2,
    }
}

impl Site {
    fn holder(&self) -> (LeaseId, Caller) {
        let issued = self.engine.call(Issue::new(ambitgate_testkit::lease::manifest(json!({}))));
        let id = issued.unwrap().into_lease().unwrap().lease_id;
        (id, Caller::Holder { lease_id: id.to_string() })
    }
}

#[test]
fn a_call_is_shown_and_replayed_and_needs_its_lease_to_be_live() {
    let site = Site::new();
    let ((lease_id, _), (_, stranger)) = (site.holder(), site.holder());
    let evidence_id =
        site.engine.call(call(Some(lease_id))).unwrap().accepted().unwrap().evidence.id;
    let summary = site.engine.call(Explain { evidence_id }).unwrap().record.summary;
    assert!(summary.ends_with(", ungated, with 2 messages withheld"), "{summary}");

    let refused = site.engine.call_as(&stranger, call(Some(lease_id))).unwrap();
    let record = site.engine.call(Explain { evidence_id: refused.evidence.id }).unwrap().record;
    assert!(refused.refusal.is_some() && !record.body.contains_key("lease_id"));
    site.engine.call(Revoke { lease_id, reason: "done".into(), by: None }).unwrap();
    assert!(site.engine.call(call(Some(lease_id))).unwrap().accepted().is_err());
    site.assert_replays();

    for (prompt, mismatched) in [("prompt", 0), ("another", 1)] {
        let contexts = vec![KeptContext { evidence_id, context_sha256: Digest::of(prompt) }];
        let only = Replay { evidence_id: Some(evidence_id), contexts, ..site.trusting() };
        let report = site.replay(only);
        assert_eq!((report.replayed, report.mismatched), (1, mismatched));
    }
}

#[test]
fn a_holder_past_its_quota_writes_nothing() {
    let site = Site::new();
    fs::write(site.path("home/policy.toml"), "journal_quota_mib = 1").unwrap();
    let (_, holder) = site.holder();
    let ask = |request: GateRequest| site.engine.call_as(&holder, request).unwrap();
    let evidence_id = ask(request(chunks("r1", &["a.md"]))).evidence().unwrap().id;
    let screened = vec![json!({"chunk_id": "x".repeat(4000)}); 300];
    ask(request(json!({"candidates": [], "screened": screened})));

    let size =
        || site.engine.raw_journal().read(|it| ambitgate::Result::<_>::Ok(it.size())).unwrap();
    let before = size();
    assert_eq!(json!(ask(request(chunks("r1", &["a.md"]))))["code"], "journal_quota_exceeded");
    let unknown = "0-0000000000000000".parse().unwrap();
    let mut errors = vec![site.engine.call_as(&holder, call(None)).err()];
    for evidence_id in [evidence_id, unknown] {
        let assemble = Assemble::new(evidence_id, Vec::new(), Digest::of(""));
        errors.push(site.engine.call_as(&holder, assemble).err());
        errors.push(site.engine.call_as(&holder, Abandon { evidence_id, reason: "".into() }).err());
    }
    assert!(errors.into_iter().all(|it| it.unwrap().code == "journal_quota_exceeded"));
    assert_eq!(size(), before);
}
