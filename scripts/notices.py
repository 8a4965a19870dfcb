"""Prints the licences of all that is linked into a release, as most of them require.

python3 scripts/notices.py TARGET SYSROOT
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


def cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main(target: str, sysroot: Path) -> None:
    shipped = ["--package=ambitgate-cli", "--package=ambitgate-python", f"--target={target}"]
    tree = cargo("tree", *shipped, "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = cargo("metadata", "--format-version=1", f"--filter-platform={target}")

    print("ambitgate contains these works. Each crate's source is published under its name.\n")
    print("The GNU C Library 2.34, in the archive only: LGPL-2.1-or-later, from conda-forge.")
    print("  To link the command with another copy, build it from source with scripts/release.")
    print("The Rust standard library: MIT OR Apache-2.0")
    users: defaultdict[bytes, list[str]] = defaultdict(list)
    for name in ["COPYING.LIB", "LICENSES"]:
        users[(sysroot / "usr/share/licenses/glibc" / name).read_bytes()].append("glibc")
    for package in json.loads(metadata)["packages"]:
        name, version = package["name"], package["version"]
        if package["source"] and (name, f"v{version}") in linked:
            print(f"{name} {version}: {package['license']}")
            for file in sorted(Path(package["manifest_path"]).parent.iterdir()):
                if LICENCE_FILE.match(file.name) and file.is_file():
                    users[file.read_bytes()].append(name)
    for text, names in users.items():
        print(f"\n==== {', '.join(dict.fromkeys(names))}\n\n{text.decode(errors='replace')}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
