//! A request that waits for a person.

use std::sync::Arc;
use std::thread;

use ambitgate::api::Backend;
use ambitgate::approval::Arguments;
use ambitgate::check::Check;
use ambitgate::lease::{Action, Origin, Reason, ToolName};
use hyper::http::request::Parts;
use serde_json::json;
use tokio::sync::oneshot;

use super::Route;
use crate::refusal::{Refusal, failed};

impl Route {
    /// Checks `tool` with the request's method and URL as its arguments. The question is withdrawn
    /// if the client leaves.
    pub(super) async fn ask_a_person(
        &self,
        tool: &ToolName,
        head: &Parts,
        overrides: Vec<String>,
    ) -> Result<(), Refusal> {
        let (server, session) = (Arc::clone(&self.holder.server), &self.holder.session);
        let place = session.approvals.clone().try_acquire_owned().map_err(|_| Refusal::Busy)?;
        let url = self.url(head.uri.path(), head.uri.query());
        let mut shown = json!({"method": head.method.as_str(), "url": url});
        if !overrides.is_empty() {
            shown["overridden_by"] = overrides.into();
        }
        let check = Check {
            arguments: Some(Arguments::try_from(&shown).map_err(failed)?),
            origin: Origin::Proxy,
            ..Check::of(session.watch.lease_id, Action::Tool(tool.clone()))
        };
        let (answer, answered) = oneshot::channel();
        // A wait can last minutes, so it takes no thread from those that record and watch.
        let wait = move || {
            let (_place, mut told) = (place, None);
            let backend = Backend::from(server.settings.engine.clone());
            let decision = backend.permit(check, |pending| {
                if told.replace(pending.id) != Some(pending.id) {
                    server.notify(&pending.to_string());
                }
                !answer.is_closed()
            });
            let _ = answer.send(decision);
        };
        thread::Builder::new().name("proxy approval".into()).spawn(wait).map_err(failed)?;
        let Err(decision) = answered.await.map_err(failed)?? else { return Ok(()) };
        let denial = decision.verdict.denial().cloned().unwrap_or(Reason::ApprovalExpired.into());
        let detail = decision.rejected_because().map(String::from);
        let refusal = self.holder.denied(decision.action, denial).with_detail(detail.clone());
        // Some clients, such as git, do not show a refusal's body.
        if detail.is_some() {
            self.holder.server.notify(&refusal.to_string());
        }
        Err(refusal)
    }
}
