from_conda "nodejs=22"
