//! Leases through the engine, on a real journal.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod budgets;
mod checks;
mod evidence;
mod issuing;
mod lifecycle;
mod listing;
mod policy;
mod quota;
mod rules;

use std::fs;
use std::path::PathBuf;

use ambitgate::check::{Check, LeaseDecision};
use ambitgate::evidence::{Export, Replay, Verify};
use ambitgate::lease::{ActionKind, Issue, Issued, Lease, LeaseId, Show, Shown};
use ambitgate::{Engine, Home};
use ambitgate_testkit::lease::manifest;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A home, and a workspace beside it.
struct Site {
    root: TempDir,
    engine: Engine,
}

impl Site {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        fs::create_dir(root.path().join("work")).unwrap();
        let engine = Engine::open(Home::locate(Some(&root.path().join("home"))).unwrap()).unwrap();
        Self { root, engine }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    fn set_policy(&self, text: &str) {
        fs::write(self.engine.home().policy_file(), text).unwrap();
    }

    fn request(&self, parent: Option<LeaseId>, changes: Value) -> Issue {
        Issue { parent, workspace: Some(self.path("")), ..Issue::new(manifest(changes)) }
    }

    fn lease(&self, parent: Option<LeaseId>, changes: Value) -> Lease {
        self.engine.call(self.request(parent, changes)).unwrap().into_lease().unwrap()
    }

    fn root(&self, changes: Value) -> LeaseId {
        self.lease(None, changes).lease_id
    }

    fn child(&self, parent: LeaseId) -> LeaseId {
        self.lease(Some(parent), json!({})).lease_id
    }

    /// The codes of the refusal, with spaces between.
    #[track_caller]
    fn refusal(&self, parent: Option<LeaseId>, changes: Value) -> String {
        match self.engine.call(self.request(parent, changes)).unwrap() {
            Issued::Refused(record) => record.reasons.join(" "),
            Issued::Granted(_) => "granted".into(),
        }
    }

    /// `allow`, `approval_required`, or the code of the denial.
    fn check(&self, id: LeaseId, kind: ActionKind, text: &str) -> String {
        outcome(&self.engine.call(Check::new(id, kind, text)).unwrap())
    }

    fn use_tool(&self, id: LeaseId) -> String {
        self.check(id, ActionKind::Tool, "Read")
    }

    fn show(&self, lease_id: LeaseId) -> Shown {
        self.engine.call(Show { lease_id }).unwrap()
    }

    fn export(&self, lease_records: bool) -> Vec<Value> {
        let (mut records, mut next) = (Vec::new(), Some(0));
        while let Some(from) = next {
            let page =
                self.engine.call(Export { from, lease_records, ..Export::default() }).unwrap();
            records
                .extend(page.records.iter().map(|record| record.get().parse::<Value>().unwrap()));
            next = page.next;
        }
        records
    }

    fn auditor(&self) -> Engine {
        Engine::open_read_only(self.engine.home().clone(), None).unwrap()
    }

    /// The tables follow from the log, and every decision replays. Returns how many did.
    #[track_caller]
    fn audit(&self) -> u64 {
        let verification = self.auditor().call(Verify::default()).unwrap();
        assert!(verification.valid, "{verification:?}");
        let report = self.auditor().call(Replay::default()).unwrap();
        assert_eq!((report.mismatched, report.incomplete), (0, 0), "{report:?}");
        report.replayed
    }
}

fn outcome(decision: &LeaseDecision) -> String {
    let code = decision.verdict.denial().map(|denial| denial.code.to_string());
    code.unwrap_or_else(|| decision.verdict.word().into())
}

fn outlive(lease: &Lease) {
    while ambitgate::now() < lease.expires_at {
        std::thread::sleep(lease.expires_at.saturating_since(ambitgate::now()));
    }
}
