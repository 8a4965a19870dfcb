from_npm @anthropic-ai/sandbox-runtime
