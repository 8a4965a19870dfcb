//! The egress proxy, MCP gateway, agent hook and the supervisor of a run.
