#!/usr/bin/env bash
# Opens a shell for trying a guide: a new folder with a copy of the examples, and a new home.
# Both are removed when you leave it, so your own policy, keys and journal are not touched.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
mkdir "$folder/project"
cp -R "$checkout/examples" "$checkout/README.md" "$folder/project"

# An installed command comes before the one that the quickstart built.
PATH=$PATH:$(cd "$checkout" && realpath -m "${CARGO_TARGET_DIR:-target}/debug")
unset "${!AMBITGATE_@}" "${!CONTEXT_GOVERNANCE_@}"
cd "$folder/project"
echo "This folder and its home are removed when you type \`exit\`." >&2
AMBITGATE_HOME=$folder/home bash
