"""maturin's build backend, which here also puts the `ambitgate` executable in the wheel.

A Python entry point would not do. A hook would pay for an interpreter on each tool call, and `run`
would load whatever the environment's `site-packages` hold before it had confined anything.
"""

import json
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import maturin

DATA = Path("target/wheel-data")


def _build_command() -> None:
    build = ["cargo", "build", "--release", "--locked", "--package", "ambitgate-cli"]
    report = "--message-format=json-render-diagnostics"
    messages = subprocess.run([*build, report], check=True, stdout=subprocess.PIPE).stdout
    built = (json.loads(line).get("executable") for line in messages.splitlines())
    (DATA / "scripts").mkdir()
    shutil.copy(next(filter(None, built)), DATA / "scripts")


def _hook(name: str, *, with_command: bool = False) -> Callable[..., Any]:
    def hook(*args: Any, **kwargs: Any) -> Any:
        shutil.rmtree(DATA, ignore_errors=True)
        DATA.mkdir(parents=True)
        try:
            if with_command:
                _build_command()
            return getattr(maturin, name)(*args, **kwargs)
        finally:
            # Left behind, it would let maturin alone build a wheel with an outdated command.
            shutil.rmtree(DATA)

    return hook


build_wheel = _hook("build_wheel", with_command=True)
build_editable = _hook("build_editable", with_command=True)
build_sdist = _hook("build_sdist")
prepare_metadata_for_build_wheel = _hook("prepare_metadata_for_build_wheel")
prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
