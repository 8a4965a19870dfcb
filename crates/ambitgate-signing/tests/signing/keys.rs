//! Key files and trusted roots, as people save them and mix them up.

use ambitgate_signing::{KeyError, MAX_KEY_BYTES, PublicKey, SigningKey, Trust, TrustedRoot};
use pem::Pem;
use serde_json::{Value, json};

use crate::{bytes, parse};

#[test]
fn a_key_file_reads_the_same_however_it_was_saved() {
    let key = SigningKey::generate().unwrap().public_key();
    let pem = key.to_pem();
    let utf16 = format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        format!("\u{feff}{}", pem.replace('\n', "\r\n")).into_bytes(),
        format!("The release key\n\n{}", pem.trim_end()).into_bytes(),
        pem.replace('\n', " \n  ").into_bytes(),
        utf16,
    ] {
        assert_eq!(PublicKey::from_pem(&saved).as_ref(), Ok(&key));
    }
}

#[test]
fn the_wrong_kind_of_file_is_named() {
    let block = |label: &str| pem::encode(&Pem::new(label, [1, 2, 3]));
    let public = |text: &str| PublicKey::from_pem(text.as_bytes()).unwrap_err();
    let private = |text: &str| SigningKey::from_encrypted_pem(text.as_bytes(), b"").unwrap_err();
    assert_eq!(public(&block("ENCRYPTED SIGSTORE PRIVATE KEY")), KeyError::PrivateForPublic);
    assert_eq!(public(&block("EC PRIVATE KEY")), KeyError::PrivateForPublic);
    assert_eq!(public(&block("CERTIFICATE")), KeyError::NotPublicKey("CERTIFICATE".into()));
    assert_eq!(public(&block("PUBLIC KEY").repeat(2)), KeyError::SeveralBlocks(2));
    assert!(matches!(public(&block("PUBLIC KEY")), KeyError::Unsupported(_)));
    assert!(matches!(public(""), KeyError::NotPem(_)));
    assert!(matches!(public(&" ".repeat(MAX_KEY_BYTES + 1)), KeyError::TooLarge { .. }));
    assert_eq!(private(&block("PUBLIC KEY")), KeyError::PublicForPrivate);
    assert!(private(&block("PRIVATE KEY")).help().unwrap().contains("cosign import-key-pair"));
}

#[test]
fn only_the_password_opens_a_private_key() {
    let key = SigningKey::generate().unwrap();
    let file = key.to_encrypted_pem("pässword".as_bytes()).unwrap();
    let open = |file: &str, password: &str| {
        SigningKey::from_encrypted_pem(file.as_bytes(), password.as_bytes())
    };
    assert_eq!(open(&file, "password").unwrap_err(), KeyError::WrongPassword);
    let saved = format!("\u{feff}{}", file.replace('\n', "\r\n").replace("SIGSTORE", "COSIGN"));
    let bundle = open(&saved, "pässword").unwrap().sign(b"signed").unwrap();
    Trust::Key(key.public_key()).verify(b"signed", &bundle).unwrap();
}

#[test]
fn a_key_file_cannot_choose_its_own_cost() {
    let file = pem::parse(SigningKey::generate().unwrap().to_encrypted_pem(b"").unwrap()).unwrap();
    let open = |pointer: &str, value: Value| {
        let mut sealed = parse(file.contents());
        *sealed.pointer_mut(pointer).unwrap() = value;
        let changed = pem::encode(&Pem::new(file.tag(), bytes(&sealed)));
        SigningKey::from_encrypted_pem(changed.as_bytes(), b"").unwrap_err()
    };
    let costs =
        [("N", 0), ("N", 16_384), ("N", 262_144), ("N", 1 << 40), ("r", 9), ("p", 1_u64 << 30)];
    for (name, cost) in costs {
        let error = open(&format!("/kdf/params/{name}"), json!(cost));
        assert!(matches!(error, KeyError::KeyDerivation { .. }), "{name}={cost}: {error}");
    }
    assert!(matches!(open("/cipher/nonce", json!("AAAA")), KeyError::Damaged(_)));
    assert!(matches!(open("/kdf/name", json!("pbkdf2")), KeyError::Damaged(_)));
}

#[test]
fn a_remote_key_is_refused_with_the_remedy_and_without_its_pin() {
    for uri in ["awskms:///alias/release", "k8s://ci/key", "pkcs11:token=ci?pin-value=1234"] {
        let error = KeyError::for_remote(uri).unwrap();
        assert!(error.help().unwrap().contains("cosign public-key"));
        assert!(!error.to_string().contains("1234"));
    }
    for path in ["release.pub", "keys/a:b.pub", "./odd://name"] {
        assert_eq!(KeyError::for_remote(path), None);
    }
}

#[test]
fn a_trusted_root_is_the_same_however_it_was_saved_and_no_other_document_is_one() {
    let text = sigstore_verify::trust_root::SIGSTORE_PRODUCTION_TRUSTED_ROOT;
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let root = TrustedRoot::from_json(saved.as_bytes()).unwrap();
    assert_eq!(root.fingerprint(), TrustedRoot::public_good().unwrap().fingerprint());

    let bundle = SigningKey::generate().unwrap().sign(b"").unwrap();
    for other in [&bundle[..], b"{}", b"[]", b""] {
        assert!(matches!(TrustedRoot::from_json(other), Err(KeyError::InvalidRoot(_))));
    }
}
