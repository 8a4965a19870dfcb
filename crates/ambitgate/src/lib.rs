//! Admission control for AI agents: leases, the context gate and their evidence.
