# The browser tests use the chromium on PATH, and report a skip if there is none.
if ! command -v chromium > /dev/null && command -v apt-get > /dev/null && [ "$(id -u)" = 0 ]; then
    { apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends chromium; } \
        > "$prefix/apt.log" 2>&1 || echo "could not install chromium; see $prefix/apt.log" >&2
fi
