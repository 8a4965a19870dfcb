//! The HTTP API, its client, telemetry and the console.
