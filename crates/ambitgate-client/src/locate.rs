//! Finding the engine that is not in this process.

use ambitgate::Result;
use ambitgate::api::Backend;

use crate::client::Client;
use crate::settings::{ClientSettings, variable};
use crate::supervisor;

/// The server at `url`, else the one that `AMBITGATE_URL` names, else the supervisor of the
/// sandbox that this process is in, else `None`. The environment fills what `settings` leave out,
/// and calls continue the trace in `TRACEPARENT`.
pub fn locate(url: Option<&str>, settings: ClientSettings) -> Result<Option<Backend>> {
    let Some(url) = url.map(String::from).or_else(|| variable("AMBITGATE_URL")) else {
        return Ok(supervisor::backend());
    };
    let client = Client::new(&url, settings.or_environment()?)?;
    let traced = variable("TRACEPARENT").map(|parent| client.with_traceparent(&parent));
    Ok(Some(traced.unwrap_or(client).into()))
}
