#!/usr/bin/env bash
# Writes a small home with most kinds of record, using the `ambitgate` on PATH.
#
#   unshare -Urm make.sh NEW-FOLDER
#
# It works on a private /srv, so that the records name no folder of the machine that made them.
set -euo pipefail
out=$(realpath "$1")
examples=$(realpath "$(dirname "$0")/../../../../examples")
mount -t tmpfs tmpfs /srv
mkdir -p /srv/work/pages
cd /srv/work
export HOME=/srv/user AMBITGATE_HOME=/srv/home COSIGN_PASSWORD=
member() { python3 -c "import json, sys; print(json.load(sys.stdin)$1)"; }

ambitgate init
sed -i 's/^approvals = \[\]/approvals = ["Write"]/' "$AMBITGATE_HOME/policy.toml"
ambitgate release keygen --out docs
for release in old new; do
    printf -- '---\nowner: docs\nexpires: 2999-01-01\n---\n%s\n' "$release" > pages/a.md
    ambitgate release build pages --out "$release" --key docs.key --reviewed "$(date -u +%F)"
    ambitgate release activate "$release" --key docs.pub
    printf '[{"chunk_id": "c", "source_id": "a.md", "source_content_sha256": "%s", "context_release_id": "%s"}]\n' \
        "$(sha256sum < pages/a.md | cut -c-64)" "$(member '["release_id"]' < "$release/manifest.json")" > "$release.json"
done
mv new.json pass.json

ambitgate lease issue "$examples/agent.json" --json > lease.json
agent=$(member '["lease_id"]' < lease.json)
worker=$(ambitgate lease issue "$examples/worker.json" --parent "$agent" --quiet)
ambitgate keys rotate
ambitgate token create --role auditor > /dev/null
passed=$(ambitgate gate pass.json --lease "$worker" --json | member '["evidence"]["id"]')
ambitgate assemble "$passed" pages/a.md --chunk c
ambitgate gate old.json || [ $? = 1 ]
echo '[]' | ambitgate gate - || [ $? = 3 ]
ambitgate lease check "$worker" --read pages/a.md
ambitgate lease check "$worker" --host api.openai.com || [ $? = 1 ]
ambitgate lease spend "$worker" --tokens 100
ambitgate lease check "$agent" --tool Write --arguments '{}' || [ $? = 3 ]
ambitgate approvals approve "$(ambitgate approvals list --json | member '[0]["id"]')"
ambitgate lease check "$agent" --tool Write --arguments '{}'
ambitgate lease heartbeat "$agent"
ambitgate lease complete "$worker"
ambitgate lease revoke "$agent" --reason done

ambitgate journal prove "$passed" > receipt.json
ambitgate journal checkpoint > checkpoint.txt
ambitgate journal key > log.key
ambitgate journal archive archive
rm -r docs.key new old.json pages "$AMBITGATE_HOME"/journal/*-shm "$AMBITGATE_HOME"/keys/*.lock
mkdir "$out"
cp -R /srv/home /srv/work "$out"
