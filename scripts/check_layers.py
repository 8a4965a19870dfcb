"""Fails if the top-level modules of a crate import each other, directly or by way of others."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

USE = re.compile(r"^ *(?:pub(?:\(\w+\))? )?use ([\w\s:,{}*]*);", re.MULTILINE)


def paths(tree: str) -> Iterator[list[str]]:
    """Each path of a `use` tree such as `a::{b, c::{d}}`."""
    stack: list[list[str]] = [[]]
    path: list[str] = []
    for token in re.findall(r"\w+|[{},]", f"{tree},"):
        if token == "{":
            stack.append(stack[-1] + path)
        elif token not in ",}":
            path.append(token)
            continue
        elif path:
            yield stack[-1] + path
        path = []
        if token == "}":
            stack.pop()


def imports(source: Path) -> dict[str, set[str]]:
    """For each top-level module, those that it names."""
    found: dict[str, set[str]] = {it.stem: set() for it in source.iterdir() if it.stem != "lib"}
    home = {module: module for module in found}
    for tree in USE.findall((source / "lib.rs").read_text()):
        for path in paths(tree):
            module = path[1] if path[0] in ("self", "crate") else path[0]
            if module in found:
                home.setdefault(path[-1], module)
    for file in source.rglob("*.rs"):
        parts = [it for it in file.relative_to(source).with_suffix("").parts if it != "mod"]
        text = re.sub(r"//.*", "", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]
        trees = USE.findall(text) + re.findall(r"\b(?:crate|super)(?:::\w+)+", USE.sub("", text))
        for path in (path for tree in trees for path in paths(tree)):
            steps = 1 if path[0] == "crate" else len(parts)
            is_from_root = path[0] == "crate" or path[:steps] == ["super"] * steps
            if is_from_root and parts[0] in found and path[steps] in home:
                found[parts[0]] |= {home[path[steps]]} - {parts[0]}
    return found


for library in sorted(Path(__file__).parent.parent.glob("crates/*/src/lib.rs")):
    try:
        graphlib.TopologicalSorter(imports(library.parent)).prepare()
    except graphlib.CycleError as cycle:
        sys.exit(f"{library.parent.parent.name}: a cycle of imports: {' <- '.join(cycle.args[1])}")
