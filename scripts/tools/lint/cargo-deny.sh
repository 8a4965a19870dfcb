from_conda "cargo-deny=0.19"
