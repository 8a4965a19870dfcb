from_conda "rust=1.95" "rust-src=1.95"
