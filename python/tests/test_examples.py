import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name):
    done = subprocess.run([sys.executable, EXAMPLES / name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("name", ["with_llama_index.py", "with_langchain.py"])
def test_an_edit_fails_the_stale_chunk_and_a_sync_embeds_nothing_else(name):
    embedded, before, stale, synced, embedded_again, after, replay = run(name)
    assert (embedded, embedded_again) == ("Chunks embedded: 5", "Chunks embedded: 1")
    assert before.startswith("PASS: Everyone has 28 days")
    assert stale.startswith("FAIL")
    assert "source_digest_mismatch" in stale
    assert synced == "Synced: 0 re-stamped, 1 deleted"
    assert after.startswith("PASS: Everyone has 30 days")
    assert "28 days" not in after
    assert replay.endswith(" replayed, 0 mismatched, 0 incomplete")


def test_enforce():
    before, after, replay = run("enforce.py")
    assert before.endswith("PASS")
    assert "source_digest_mismatch" in after
    assert replay == "2 replayed, 0 mismatched, 0 incomplete"


def test_leased_tool():
    endings = [line.split()[-1] for line in run("leased_tool.py")]
    assert endings == ["characters", "[path_denied]", "[steps_exhausted]"]
