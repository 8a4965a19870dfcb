#!/usr/bin/env bash
# Builds ambitgate and does its whole job once, on the example handbook or on a folder of yours.
#
#   examples/quickstart.sh [FOLDER]
#
# The folder is only read. Keys, the release and the journal go in target/quickstart.
# Without Rust it uses the ambitgate on the PATH. Away from a checkout, as in a release's archive,
# it also works in a temporary folder.
set -euo pipefail
examples=$(cd "$(dirname "$0")" && pwd)
sources=$(cd "${1:-$examples/handbook}" && pwd)

cd "$examples/.."
target=${CARGO_TARGET_DIR:-target}
[ -d crates/ambitgate-cli ] || target=$(mktemp -d)
target=$(mkdir -p "$target" && cd "$target" && pwd)
if [ -d crates/ambitgate-cli ] && command -v cargo > /dev/null; then
    scripts/build
    PATH=$target/debug:$PATH
fi
rm -rf "$target/quickstart"
mkdir "$target/quickstart"
cd "$target/quickstart"

unset "${!AMBITGATE_@}" "${!CONTEXT_GOVERNANCE_@}"
export AMBITGATE_HOME=$PWD/home COSIGN_PASSWORD=quickstart

step() { printf '\n== %s\n' "$*"; }

# Shows a command and its output, which is also kept in last.txt. Stops unless it exits with $1.
expect() {
    local wanted=$1 status=0
    shift
    printf '$ %s\n' "$*"
    "$@" | tee last.txt || status=$?
    [ "$status" = "$wanted" ] || { echo "quickstart: exit $status, not $wanted" >&2; exit 1; }
}
evidence_id() { sed -n 's/^evidence //p' last.txt; }

step "Sign a release of the sources that an agent may be told about"
expect 0 ambitgate release keygen --out docs
expect 0 ambitgate release build "$sources" --out release --key docs.key \
    --owner docs-team --max-age 180d --reviewed "$(date -u +%F)"
expect 0 ambitgate release activate release --key docs.pub

# In place of a retriever: a chunk of the first source, and one left over from an earlier draft.
python3 - <<'PYTHON'
import hashlib, json
release = json.load(open("release/manifest.json", encoding="utf-8"))
source = release["source_states"][0]
fresh = {
    "chunk_id": "chunk-1",
    "source_id": source["source_id"],
    "source_content_sha256": source["content_sha256"],
    "context_release_id": release["release_id"],
}
stale = dict(fresh, chunk_id="chunk-2", source_content_sha256=hashlib.sha256(b"draft").hexdigest())
json.dump([fresh], open("fresh.json", "w"))
json.dump([fresh, stale], open("stale.json", "w"))
print(json.dumps(fresh), json.dumps(stale), sep="\n", file=open("chunks.jsonl", "w"), flush=True)
PYTHON

step "A retrieval from the release passes, and what is sent to the model is recorded"
expect 0 ambitgate gate fresh.json --request-id question-1
pass=$(evidence_id)
echo "Answer from this context: ..." > prompt.txt
expect 0 ambitgate assemble "$pass" prompt.txt --chunk chunk-1

step "One stale chunk fails the whole request"
expect 1 ambitgate gate stale.json --request-id question-2
expect 0 ambitgate explain "$(evidence_id)"

step "An audit finds that chunk in an export of the index, and a sync deletes it and no other"
index=(release --key docs.pub --export chunks.jsonl)
expect 1 ambitgate index audit "${index[@]}"
expect 0 ambitgate index sync "${index[@]}" --apply --confirm-delete 1

step "A worker's lease is narrowed to what its parent holds"
expect 0 ambitgate init
expect 0 ambitgate lease issue "$examples/agent.json" --workspace "$sources" --quiet
agent=$(cat last.txt)
expect 0 ambitgate lease issue "$examples/worker.json" --parent "$agent" --quiet
worker=$(cat last.txt)
expect 0 ambitgate lease show "$worker"
expect 0 ambitgate lease check "$worker" --host api.anthropic.com
expect 1 ambitgate lease check "$worker" --host api.openai.com

step "The kernel holds a real process to its lease, which has \`ls\` but not \`wc\`"
if ambitgate doctor > last.txt 2>&1; then
    expect 126 ambitgate run --lease "$agent" -- sh -c 'ls "$0" | wc -l' "$sources"
else
    echo "Skipped, since this machine cannot confine a process:"
    cat last.txt
fi

step "Anyone with the public keys can check the evidence, and decide it all again"
expect 0 ambitgate journal log
expect 0 ambitgate journal verify
expect 0 ambitgate journal replay --key docs.pub --context "$pass" prompt.txt

printf '\nTo look around:\n  export AMBITGATE_HOME=%q PATH=%q:"$PATH"\n' "$AMBITGATE_HOME" \
    "$(dirname "$(command -v ambitgate)")"
