//! Claude Code's PreToolUse hook.
