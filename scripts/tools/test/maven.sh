from_conda "openjdk=21" "maven=3.9"
