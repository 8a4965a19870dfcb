//! A copy of the journal in a folder or an S3 bucket, to which objects are only ever added.

mod bucket;
mod joined;
mod layout;
mod read;
mod write;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ambitgate_core::text::{Printable, quote};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, Checksum};
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use url::Url;

pub use self::joined::JoinedStore;
pub use self::read::ArchiveStore;
pub use self::write::Archived;
use crate::runtime::Runtime;
use crate::{Error, Result};

/// Where an archive is, or is to be.
///
/// [`Journal::archive`](crate::Journal::archive) adds to it, and [`ArchiveStore`] reads it.
pub struct Archive {
    /// Safe to show.
    name: String,
    /// As `name`, but the same from any working directory.
    location: String,
    place: Place,
    /// It drives the client's pooled connections, so it must live as long as the client.
    runtime: Arc<Runtime>,
}

enum Place {
    Folder(PathBuf),
    Bucket(Arc<dyn ObjectStore>),
}

impl Archive {
    /// `location` is a folder's path, a `file://` URL or `s3://BUCKET/PREFIX`. S3 is configured by
    /// the usual `AWS_*` variables.
    pub fn new(location: &str) -> Result<Self> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self::with_variables(location, std::env::vars_os().filter_map(text))
    }

    /// As [`new`](Self::new), with these variables instead of the process's.
    pub fn with_variables(
        location: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        // The text is not repeated here, as a mistaken URL may hold a secret.
        let unusable = || Error::Invalid("an archive is a folder or s3://BUCKET/PREFIX".into());
        let place = match Url::parse(location) {
            _ if location.is_empty() => return Err(unusable()),
            _ if !location.contains("://") => Place::Folder(location.into()),
            Ok(url) if url.authority().contains('@') || url.query().is_some() => {
                return Err(unusable());
            }
            Ok(url) if url.scheme() == "file" => {
                Place::Folder(url.to_file_path().map_err(|()| unusable())?)
            }
            Ok(url) if url.scheme() == "s3" && url.port().is_none() => {
                Place::Bucket(s3(url.host_str().ok_or_else(unusable)?, url.path(), variables)?)
            }
            _ => return Err(unusable()),
        };
        let absolute = match &place {
            Place::Folder(path) => std::path::absolute(path).ok(),
            Place::Bucket(_) => None,
        };
        Ok(Self {
            name: Printable(location).to_string(),
            location: absolute.map_or_else(|| location.into(), |path| path.display().to_string()),
            place,
            runtime: Arc::new(Runtime::new()?),
        })
    }
}

fn s3(
    bucket: &str,
    prefix: &str,
    variables: impl IntoIterator<Item = (String, String)>,
) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = AmazonS3Builder::new()
        // A blob may take minutes, so only silence counts as a timeout.
        .with_client_options(
            ClientOptions::new()
                .with_timeout_disabled()
                .with_read_timeout(Duration::from_secs(120)),
        )
        .with_retry(RetryConfig { max_retries: 4, ..RetryConfig::default() })
        // Buckets with object lock refuse an upload that has no checksum.
        .with_checksum_algorithm(Checksum::SHA256);
    for (name, value) in variables {
        if let (true, Ok(key)) = (name.starts_with("AWS_"), name.to_ascii_lowercase().parse()) {
            builder = builder.with_config(key, value);
        }
    }
    // Left alone, the client would ask the cloud's metadata address for credentials.
    let sources: [&[Key]; 5] = [
        &[Key::AccessKeyId],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        &[Key::MetadataEndpoint],
    ];
    if !sources.iter().any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some())) {
        return Err(Error::Invalid(
            "no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
             or AWS_METADATA_ENDPOINT for an instance's role"
                .into(),
        ));
    }
    let invalid = |why: String| Error::Invalid(format!("cannot use S3: {}", Printable(&why)));
    // The client's own refusal says only "builder error".
    let is_plain = |key| builder.get_config_value(key).is_some_and(|url| url.starts_with("http:"));
    let allow_http = builder.get_config_value(&Key::Client(ClientConfigKey::AllowHttp));
    if [Key::Endpoint, Key::S3Endpoint].iter().any(is_plain)
        && allow_http.is_some_and(|it| it == "false")
    {
        return Err(invalid(
            "the endpoint has no TLS; use https, or set AWS_ALLOW_HTTP=true".into(),
        ));
    }
    let client = builder.with_bucket_name(bucket).build().map_err(|e| invalid(e.to_string()))?;
    let prefix = object_store::path::Path::from_url_path(prefix)
        .map_err(|_| invalid(format!("{} is not a valid prefix", quote(prefix))))?;
    Ok(Arc::new(PrefixStore::new(client, prefix)))
}
