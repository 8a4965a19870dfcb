//! Leases: identities, schemas, narrowing and matching.
