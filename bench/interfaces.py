"""Every command, route and Python call, on a usual input and on one 10 to 50 times as large.

    python3 bench/interfaces.py [PREFIX...]    only the rows whose names start with one of these

The inputs are drawn afresh for each run. There is no peer here: the tables show what grows. The run
fails if the help, the OpenAPI document or the package has anything that calls/ does not time.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from calls import commands, routes, table
from calls.site import Site, Size
from database import execute, postgres
from harness import package, use_the_frameworks

SIZES = {
    "usual": Size(sources=200, candidates=20, entries=10, decisions=1000, embedded=200),
    "large": Size(sources=10_000, candidates=1000, entries=500, decisions=20_000, embedded=2000),
}
METHOD = """\
Commands are whole processes, and those that keep running are timed to their first answer. Routes
are called over an open connection on loopback. `release keygen`, `build` and `sign` include the
deliberately slow derivation of a key from its password.
"""


def main() -> None:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        package(folder)
        # They import that package.
        from calls import authoring, frameworks, library, public, stores

        database = stack.enter_context(postgres())
        execute(database, "CREATE ROLE service")
        sites = [Site(folder / name, size, database, stack) for name, size in SIZES.items()]
        tables = {
            "Call": [*commands.cells(), *routes.cells()],
            "Python": library.cells(),
            "Authoring in Python": authoring.cells(),
            "`ambitgate.index`": stores.cells(),
            "Framework helper": frameworks.cells(),
        }
        timed = {name for cells in tables.values() for cell in cells for name in cell.covers}
        if untimed := (commands.in_help() | routes.in_openapi(sites[0]) | public.names()) - timed:
            sys.exit(f"not timed: {', '.join(sorted(untimed))}")

        print(METHOD)
        table.show_inputs(SIZES)
        prefixes = tuple(sys.argv[1:]) or ""
        for title, cells in tables.items():
            table.show(title, [cell for cell in cells if cell.row.startswith(prefixes)], sites)


if __name__ == "__main__":
    use_the_frameworks()
    main()
