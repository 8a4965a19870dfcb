"""What the Python examples share: a scratch copy of the handbook, and its release job."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path


@contextmanager
def handbook() -> Iterator[None]:
    """Works in a new folder that has `handbook`, its `release`, `docs.pub` and its own home."""
    for name in list(os.environ):
        if name.startswith(("AMBITGATE_", "CONTEXT_GOVERNANCE_")):
            del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).parent / "handbook", Path(folder, "work", "handbook"))
        os.chdir(Path(folder, "work"))
        os.environ.update(AMBITGATE_HOME=str(Path(folder, "home")), COSIGN_PASSWORD="")
        ambitgate("release keygen --out docs")
        release()
        yield


def release() -> None:
    today = datetime.now(timezone.utc).date()
    defaults = f"--owner docs --max-age 180d --reviewed {today}"
    ambitgate(f"release build handbook --out release --key docs.key {defaults}")


def change_the_leave_policy() -> None:
    page = Path("handbook/people/leave.md")
    page.write_text(page.read_text().replace("28 days", "30 days"))
    release()


def replay() -> None:
    print(ambitgate("journal replay --key docs.pub"), end="")


def ambitgate(arguments: str) -> str:
    """Runs the command that pip installed beside this interpreter, or else the one on PATH."""
    program = shutil.which("ambitgate", path=sysconfig.get_path("scripts")) or "ambitgate"
    done = subprocess.run([program, *arguments.split()], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout
