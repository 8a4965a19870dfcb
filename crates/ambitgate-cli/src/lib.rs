//! The ambitgate command.
