//! The one place where a request that the proxy reads is decided and recorded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ambitgate::Digest;
use ambitgate::check::http::{Admission, Admitted, Cost, HttpRequest};
use ambitgate::lease::{Action, Budget, Denial, Reason, Verdict, rules};
use hyper::body::Incoming;
use hyper::http::request::Parts;

use super::Route;
use super::metering::{self, Call, Reading};
use crate::credentials::{Held, swap};
use crate::pool::Upload;
use crate::refusal::Refusal;

/// A method is recorded, so it must be a word and not a text.
const MAX_METHOD_LENGTH: usize = 20;
/// How long a model call waits for others to give back what they hold of its budget.
const BUDGET_TIMEOUT: Duration = Duration::from_secs(120);
const BUDGET_POLL: Duration = Duration::from_millis(100);

/// A request whose record is durable.
pub(super) struct Allowed<'h> {
    /// The credentials whose stand-ins it has.
    pub used: Vec<&'h Held>,
    pub body: Upload,
    pub call: Option<Call>,
}

impl Route {
    /// `held` are the lease's credentials for this host. `head` is as the agent sent it, with
    /// stand-ins and no secret. Nothing has been looked up or dialled for it yet.
    pub(super) async fn decide<'h>(
        &self,
        held: &[&'h Arc<Held>],
        head: &Parts,
        body: Incoming,
    ) -> Result<Allowed<'h>, Refusal> {
        let (method, path) = (head.method.as_str(), head.uri.path());
        if method.len() > MAX_METHOD_LENGTH || method == "CONNECT" || !path.starts_with('/') {
            self.holder.deny_malformed().await;
            return Err(Refusal::Malformed("a request has a usual method, and a path"));
        }
        let held: Vec<&Held> = held.iter().map(|held| &***held).collect();
        let meter = held.iter().find_map(|held| held.credential.meter);
        let as_provider = |refusal: Refusal| refusal.in_form_of(metering::form(meter, head));
        let used = self.credentials(&held, head).await.map_err(as_provider)?;
        let (grant, target) = (&self.holder.session.grant, head.uri.path_and_query());
        let target = target.map_or(path, |it| it.as_str());
        let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let request = rules::Request { method, target, headers: &headers.collect::<Vec<_>>() };
        let rules = grant.policy().match_request(&self.target.host, &request);
        let action = Action::Host(self.target.clone());
        // Nobody is asked about a request that the rules deny. Its record says that they do.
        if grant.apply_rules(&action, Verdict::Allow, rules.as_ref()).denial().is_none() {
            let needs = rules.as_ref().map(|rules| grant.policy().needs(rules)).unwrap_or_default();
            for tool in used.iter().map(|held| held.name.tool()).chain(&needs) {
                if grant.needs_approval(tool) {
                    self.ask_a_person(tool, head, request.overrides())
                        .await
                        .map_err(as_provider)?;
                }
            }
        }

        let is_metered = match used[..] {
            [] => meter.is_some(),
            _ => used.iter().any(|held| held.credential.meter.is_some()),
        };
        let Reading { cost, body, model, uncounted } = match is_metered {
            true => metering::read(self, head, body).await?,
            false => Reading::free(body),
        };
        let request = HttpRequest {
            lease_id: self.holder.session.watch.lease_id,
            target: self.target.clone(),
            method: method.into(),
            path_sha256: Digest::of(target),
            rules,
            credentials: used.iter().map(|held| held.name.clone()).collect(),
            cost,
        };
        let Some(model) = model else {
            self.record(request, uncounted).await.map_err(as_provider)?;
            return Ok(Allowed { used, body, call: None });
        };
        // A task of its own, so that a hold is given back even if the client leaves meanwhile.
        let route = self.clone();
        let recorded = tokio::spawn(async move {
            let admitted = route.record(request, None).await?;
            Ok::<_, Refusal>(model.start(route.holder, &admitted))
        });
        let (call, body) = recorded.await.map_err(Refusal::no_answer)?.map_err(as_provider)?;
        Ok(Allowed { used, body, call: Some(call) })
    }

    /// Somebody else's key would make this host a way out, so only the lease's own are let by.
    async fn credentials<'h>(
        &self,
        held: &[&'h Held],
        head: &Parts,
    ) -> Result<Vec<&'h Held>, Refusal> {
        if held.is_empty() {
            return Ok(Vec::new());
        }
        let address = self.holder.session.grant.known_address(&self.target.host);
        let is_private = self.is_tls || address.is_some_and(|address| address.is_loopback());
        let (reason, detail) =
            match swap::presented(held, &head.headers, head.uri.query().unwrap_or_default()) {
                Ok(used) if used.is_empty() || is_private => return Ok(used),
                Ok(_) => (Reason::CredentialNeedsTls, None),
                Err(swap::Foreign(place)) => (Reason::ForeignCredential, Some(place)),
            };
        let refusal = self.holder.deny_observed(Action::Host(self.target.clone()), reason).await;
        Err(refusal.with_detail(detail))
    }

    async fn record(
        &self,
        request: HttpRequest,
        uncounted: Option<String>,
    ) -> Result<Admitted, Refusal> {
        let (session, recorder) = (&self.holder.session, &self.holder.server.recorder);
        let started = Instant::now();
        loop {
            let can_wait = started.elapsed() < BUDGET_TIMEOUT;
            match recorder.request(session, request.clone(), can_wait).await? {
                Admission::Allow(admitted) => return Ok(admitted),
                Admission::Wait => tokio::time::sleep(BUDGET_POLL).await,
                Admission::Deny { denial, left } => {
                    let detail = match denial.code {
                        Reason::CallNotMetered => uncounted,
                        _ => shortfall(&request, &denial, &left),
                    };
                    let refusal = self.holder.denied(Action::Host(request.target), denial);
                    return Err(refusal.with_detail(detail));
                }
            }
        }
    }
}

/// The figures behind a denial of a model call.
fn shortfall(request: &HttpRequest, denial: &Denial, left: &Budget) -> Option<String> {
    let Some(Cost::Metered(call)) = &request.cost else { return None };
    let needed = call.estimate.min_output.saturating_mul(call.estimate.choices).max(1);
    Some(match denial.code {
        Reason::TokensExhausted => {
            format!("{} are left, and the call needs {needed}", left.tokens?)
        }
        Reason::CostExhausted => {
            format!("${} is left, and the call needs {needed} tokens", left.cost_usd?)
        }
        Reason::ModelNotPriced => format!("add [prices.{:?}]", call.estimate.model),
        _ => return None,
    })
}
