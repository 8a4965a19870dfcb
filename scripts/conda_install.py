"""Installs conda-forge packages into a folder, on a machine that has only Python.

As for conda, `CONDA_SUBDIR` names a platform other than this machine's.
"""

import asyncio
import os
import sys

from rattler import Platform, VirtualPackage, install, solve


async def main(prefix: str, specs: list[str]) -> None:
    platform = Platform(os.environ.get("CONDA_SUBDIR", str(Platform.current())))
    records = await solve(
        ["conda-forge"],
        specs,
        platforms=[platform, Platform("noarch")],
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, target_prefix=prefix, platform=platform, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
    # rattler's threads can abort an interpreter that is shutting down around them.
    os._exit(0)
