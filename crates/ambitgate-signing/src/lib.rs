//! cosign keys and bundles; the only maker of verified bytes.
