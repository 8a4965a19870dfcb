from_conda "openjdk=21"
