cargo install --quiet --root "$prefix" --no-default-features nono-cli@0.81.0
