from_conda "cosign=2.6"
