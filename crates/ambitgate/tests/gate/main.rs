//! The context gate through the Rust API.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a failure here is a failed test")]

mod assembly;
mod batches;
mod differences;
mod differential;
mod freshness;
mod model_calls;
mod replay;
mod replay_one;
mod rollback;
mod screening;
mod texts;
mod uses;

use std::path::PathBuf;

use ambitgate::api::Backend;
use ambitgate::evidence::Explain;
use ambitgate::gate::{Admitted, Decision, Fault, GateRequest};
use ambitgate::lease::{Issue, LeaseId};
use ambitgate::release::{Activate, Activated, Anchor, ReleaseSettings};
use ambitgate::{Engine, EvidenceId, Home};
use ambitgate_testkit::release::{FRESH, STALE, Signer, candidate, manifest};
use serde_json::{Value, json};
use tempfile::TempDir;

/// An engine that enforces the files in `release`, which start as [`first`].
struct Site {
    root: TempDir,
    signer: Signer,
    engine: Engine,
}

fn first() -> Value {
    manifest("r1", &[("a.md", FRESH), ("b.md", FRESH), ("old.md", STALE)])
}

fn request(candidates: Value) -> GateRequest {
    GateRequest::parse(candidates.to_string().as_bytes())
}

fn chunks(release_id: &str, sources: &[&str]) -> Value {
    sources.iter().map(|source| candidate(release_id, source)).collect()
}

impl Site {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let signer = Signer::new(root.path().join("key.pub"));
        signer.publish(&root.path().join("release"), first().to_string());
        let engine = Engine::open(Home::locate(Some(&root.path().join("home"))).unwrap()).unwrap();
        let release = ReleaseSettings::folder(root.path().join("release"), &signer.public_key);
        Self { engine: engine.with_release(release), root, signer }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn publish(&self, manifest: impl ToString) {
        self.signer.publish(&self.path("release"), manifest.to_string());
    }

    fn anchor(&self) -> Anchor {
        ReleaseSettings::folder("", &self.signer.public_key).trust.load().unwrap()
    }

    fn activate(
        &self,
        folder: &str,
        corpus: Option<&str>,
        rollback: bool,
    ) -> ambitgate::Result<Activated> {
        let [manifest, signature] =
            ["manifest.json", "manifest.sigstore.json"].map(|it| self.path(folder).join(it));
        let activate = Activate::from_files(&manifest, &signature, self.anchor())?;
        self.engine.call(Activate { corpus: corpus.map(Into::into), rollback, ..activate })
    }

    fn decide(&self, candidates: Value) -> Decision {
        Backend::from(self.engine.clone()).decide(request(candidates))
    }

    /// Each finding of a record, as its subject and its code.
    fn findings(&self, evidence_id: EvidenceId) -> Vec<String> {
        let findings = self.engine.call(Explain { evidence_id }).unwrap().findings;
        findings.iter().map(|it| format!("{}: {}", it.subject, it.code)).collect()
    }

    fn admit(&self, release_id: &str, sources: &[&str]) -> Admitted {
        self.engine.gate(request(chunks(release_id, sources))).unwrap()
    }

    /// A new lease, and a PASS under it.
    fn admit_under_a_lease(&self) -> (LeaseId, Admitted) {
        let issued = self.engine.call(Issue::new(ambitgate_testkit::lease::manifest(json!({}))));
        let id = issued.unwrap().into_lease().unwrap().lease_id;
        let asked =
            GateRequest { lease_id: Some(id.to_string()), ..request(chunks("r1", &["a.md"])) };
        (id, self.engine.gate(asked).unwrap())
    }

    /// Asserts that a request that is good for [`first`] gets this status and code, on record.
    #[track_caller]
    fn refuses(&self, status: &str, code: &str) -> Fault {
        fault(self.decide(chunks("r1", &["a.md"])), status, code)
    }
}

#[track_caller]
fn fault(decision: Decision, status: &str, code: &str) -> Fault {
    let sent = json!(decision);
    assert_eq!((&sent["status"], &sent["code"]), (&json!(status), &json!(code)), "{sent}");
    let (Decision::Error(fault) | Decision::InsufficientData(fault)) = decision else { panic!() };
    assert_eq!(fault.evidence.is_some(), code != "evidence_unavailable", "{sent}");
    fault
}
