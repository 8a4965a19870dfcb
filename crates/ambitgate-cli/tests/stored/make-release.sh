#!/usr/bin/env bash
# Writes the same history twice with the `ambitgate` on PATH: into a home, and into PostgreSQL as a
# service role. Each gets an archive, and ends with a live lease and a live token.
#
#   unshare -Urm make-release.sh NEW-FOLDER postgres://SUPERUSER@HOST:PORT
#
# The server must be new, and trust every login. As in make.sh, the work is done on a private /srv.
set -euo pipefail
out=$(realpath "$1") server=$2
examples=$(realpath "$(dirname "$0")/../../../../examples")
mount -t tmpfs tmpfs /srv
export HOME=/srv/user COSIGN_PASSWORD=
member() { python3 -c "import json, sys; print(json.load(sys.stdin)$1)"; }

history() {
    mkdir -p /srv/work/pages
    cd /srv/work
    export AMBITGATE_HOME=/srv/home
    ambitgate init
    sed -i 's/^lifetime = .*/lifetime = "876000h"/' "$AMBITGATE_HOME/policy.toml"
    sed 's/, "wall_clock_ms": 3600000//' "$examples/agent.json" > agent.json
    ambitgate release keygen --out docs
    for release in old new; do
        printf -- '---\nowner: docs\nexpires: 2999-01-01\n---\n%s\n' "$release" > pages/a.md
        ambitgate release build pages --out "$release" --key docs.key --reviewed "$(date -u +%F)"
        ambitgate release activate "$release" --key docs.pub
        printf '[{"chunk_id": "c", "source_id": "a.md", "source_content_sha256": "%s", "context_release_id": "%s"}]\n' \
            "$(sha256sum < pages/a.md | cut -c-64)" "$(member '["release_id"]' < "$release/manifest.json")" > pass.json
        passed=$(ambitgate gate pass.json --json | member '["evidence"]["id"]')
        ambitgate assemble "$passed" pages/a.md --chunk c
    done
    ambitgate lease issue agent.json --quiet > lease.txt
    worker=$(ambitgate lease issue "$examples/worker.json" --parent "$(< lease.txt)" --quiet)
    ambitgate lease spend "$worker" --tokens 100
    ambitgate lease complete "$worker"
    ambitgate lease check "$(< lease.txt)" --read pages/a.md
    ambitgate token create --role retriever > token.txt
    ambitgate journal prove "$passed" > receipt.json
    ambitgate journal checkpoint > checkpoint.txt
    ambitgate journal key > log.key
    ambitgate journal reindex
    ambitgate journal archive archive
    rm -rf docs.key agent.json new pages "$AMBITGATE_HOME"/journal/*-shm "$AMBITGATE_HOME"/keys/*.lock
    mkdir -p "$out/$1"
    cd /
    mv /srv/home /srv/work "$out/$1"
}

history embedded

psql -Xq "$server/postgres" -c 'CREATE ROLE owner LOGIN' -c 'CREATE ROLE service LOGIN' \
    -c 'CREATE ROLE auditor LOGIN' -c 'CREATE DATABASE ambitgate OWNER owner'
url() { echo "postgres://$1@${server#*@}/ambitgate"; }
ambitgate journal grant "$(url owner)" --service service --auditor auditor
AMBITGATE_STORE=$(url service) history postgresql
pg_dump --inserts --no-comments "$(url owner)" | grep -Ev '^(--|\\|$)' > "$out/postgresql/work/dump.sql"
