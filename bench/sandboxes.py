"""Ways to run one command: in our sandbox, in each peer's, and in none."""

import functools
import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from harness import SHARED, ambitgate, peer

WHOLE_WORKSPACE = ["--read", "**", "--write", "**"]
NO_DENIES = "paths = ['~/.ssh/**']\nsecrets = []\ncommands = []\n"
BARE_TRAP = SHARED / "baselines/trap_floor.c"
# What pip starts to describe the machine.
PIP_HELPERS = "cut getopt lsb_release tr uname"
COMMANDS = f"as cat cc find git grep ld mkdir node npm python3 rg rm sh tar true {PIP_HELPERS}"

Run = Callable[[], object]


class Bench:
    """A home for ambitgate, and the workspaces that the commands run in."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            # A sandbox always has a locale, and loading one is part of each program's start.
            "LANG": "C.UTF-8",
            "HOME": str(self.folder("user")),
            "AMBITGATE_HOME": str(root / "home"),
        }
        (root / "user/.gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.test\n")
        for home, denies in {"home": "", "no-deny": NO_DENIES}.items():
            (root / home).mkdir(mode=0o700)
            policy = f"[allow]\ncommands = {COMMANDS.split()}\n[deny]\n{denies}"
            (root / home / "policy.toml").write_text(policy)

    def folder(self, name: str) -> Path:
        (self.root / name).mkdir()
        return self.root / name

    def command(self, workspace: Path, *words: str | Path, **env: str) -> Run:
        null = subprocess.DEVNULL
        run = functools.partial(subprocess.run, stdin=null, stdout=null, check=True)
        return lambda: run(words, cwd=workspace, env=self.env | env)

    def confined(self, workspace: Path, granted: list[str], *words: str, **env: str) -> Run:
        flags = [word for name in granted for word in ("--command", name)]
        line: list[str | Path] = [ambitgate(), "run", *flags, *WHOLE_WORKSPACE, "--", *words]
        return self.command(workspace, *line, **env)

    def rivals(self, workspace: Path, granted: list[str], *words: str, path: str) -> dict[str, Run]:
        """Each may read the system and change the workspace. Only `default` denies a file there."""
        bubblewrap = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
        bubblewrap += ["--bind", str(self.root), str(self.root)]
        nono = ["run", "--silent", "--block-net", "--allow-cwd", "--allow", str(workspace)]
        nono += [word for it in path.split(":") for word in ("--read", str(Path(it).parent))]
        nono += ["--read-file", f"{self.env['HOME']}/.gitconfig", "--read", "/etc"]
        before: dict[str, list[str | Path]] = {
            "unconfined": [],
            "bubblewrap": [peer("bubblewrap") / "bin/bwrap", *bubblewrap],
            "nono": [peer("nono") / "bin/nono", *nono, "--"],
        }
        if self.bare_trap:
            before["bare trap"] = [self.bare_trap]
        env = {"PATH": path, "NONO_NO_UPDATE_CHECK": "1", "TMPDIR": str(workspace)}
        no_deny = str(self.root / "no-deny")
        return {
            name: self.command(workspace, *it, *words, **env) for name, it in before.items()
        } | {
            "default": self.confined(workspace, granted, *words, PATH=path),
            "no deny": self.confined(workspace, granted, *words, PATH=path, AMBITGATE_HOME=no_deny),
        }

    @functools.cached_property
    def bare_trap(self) -> Path | None:
        """It traps each open of a file, and judges nothing."""
        if not BARE_TRAP.exists():
            return None
        subprocess.run(["cc", "-O2", "-pthread", "-o", self.root / "trap", BARE_TRAP], check=True)
        return self.root / "trap"

    def sandbox_runtime(self, workspace: Path) -> Run:
        """Its command line, with the same access to the workspace and the same deny."""
        denied = ["**/.env"]
        settings = {
            "network": {"allowedDomains": [], "deniedDomains": []},
            "filesystem": {"allowWrite": ["."], "denyRead": denied, "denyWrite": denied},
        }
        file = self.root / "srt.json"
        file.write_text(json.dumps(settings))
        path = f"{peer('node')}/bin:{peer('bubblewrap')}/bin:{self.env['PATH']}"
        program = peer("sandbox-runtime") / "node_modules/.bin/srt"
        return self.command(workspace, program, "--settings", file, "true", PATH=path)


def fill(workspace: Path, files: int, line: str) -> None:
    for number in range(files):
        path = workspace / f"src/{number // 1000}/{number // 50 % 20}/file{number}.c"
        if number % 50 == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(line.format(number) * 100)
