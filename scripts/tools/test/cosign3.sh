from_conda "cosign=3.0"
