//! cosign's legacy bundle.
//!
//! It holds what a Sigstore v0.1 bundle does, under other names: a signature, perhaps a
//! certificate, and perhaps the log's signed promise to include them. So it is restated as one,
//! and the same checks apply.

use ambitgate_core::Digest;
use ambitgate_core::json;
use serde::Deserialize;
use serde_json::{Value, json};
use sigstore_verify::types::{
    Bundle, CanonicalizedBody, DerCertificate, KindVersion, LogKeyId, MediaType, PemContent,
    SignatureBytes, SignedTimestamp,
};

use crate::VerifyError;
use crate::error::detail;

pub fn read(value: &Value) -> Result<Bundle, VerifyError> {
    let legacy = Legacy::deserialize(value).map_err(VerifyError::malformed)?;
    // `attest-blob` puts a whole DSSE envelope where the signature goes.
    if json::parse(legacy.base64_signature.as_bytes()).is_ok_and(|it| it["payload"].is_string()) {
        return Err(VerifyError::Attestation);
    }
    // `cert` may also hold the signer's public key, which proves nothing and is ignored.
    let pem = legacy.cert.as_ref().and_then(|cert| str::from_utf8(cert.as_bytes()).ok());
    let mut material = match pem.and_then(|pem| DerCertificate::from_pem(pem).ok()) {
        Some(der) => json!({"x509CertificateChain": {"certificates": [{"rawBytes": der}]}}),
        None => json!({"publicKey": {}}),
    };
    if let Some(promise) = legacy.rekor_bundle {
        material["tlogEntries"] = json!([promise.into_entry()?]);
    }
    let bundle = json!({
        "mediaType": MediaType::Bundle0_1,
        "verificationMaterial": material,
        "messageSignature": {"signature": legacy.base64_signature},
    });
    Bundle::deserialize(&bundle).map_err(VerifyError::malformed)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Legacy {
    base64_signature: SignatureBytes,
    cert: Option<PemContent>,
    rekor_bundle: Option<Promise>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Promise {
    signed_entry_timestamp: SignedTimestamp,
    payload: Payload,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Payload {
    body: CanonicalizedBody,
    integrated_time: i64,
    log_index: i64,
    #[serde(rename = "logID")]
    log_id: Digest,
}

impl Promise {
    fn into_entry(self) -> Result<Value, VerifyError> {
        let Payload { body, integrated_time, log_index, log_id } = self.payload;
        let logged = json::parse(body.as_bytes()).map_err(VerifyError::malformed)?;
        let kind = json!({"kind": logged["kind"], "version": logged["apiVersion"]});
        let kind = KindVersion::deserialize(&kind)
            .map_err(|cause| VerifyError::UnsupportedLogEntry(detail(cause)))?;
        Ok(json!({
            "logIndex": log_index.to_string(),
            "logId": {"keyId": LogKeyId::from_bytes(&log_id.0)},
            "kindVersion": kind,
            "integratedTime": integrated_time.to_string(),
            "inclusionPromise": {"signedEntryTimestamp": self.signed_entry_timestamp},
            "canonicalizedBody": body,
        }))
    }
}
