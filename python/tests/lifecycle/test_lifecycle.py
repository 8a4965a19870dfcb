"""Each shape of pipeline, on real stores, through the life of a corpus."""

import importlib
from pathlib import Path

import pytest
from ambitgate import Gate
from corpus import command

from lifecycle.harness import LifeCycle, Site, prepare

MODULES = sorted(it.stem for it in Path(__file__).parent.glob("*_shapes.py"))
ROWS = [row for it in MODULES for row in importlib.import_module(f"lifecycle.{it}").ROWS]


@pytest.fixture(scope="session")
def editions(prepared, tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("editions"), prepared / "docs.key")


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_a_model_receives_only_what_is_approved_at_the_time(row, editions, request):
    gate = Gate()
    if row.served:
        token = command("token", "create", "--role", "retriever")["token"]
        gate = Gate(url=request.getfixturevalue("empty_server"), token=token)
    site = Site(gate, row.filtered, request.getfixturevalue)
    with site.stack:
        LifeCycle(row, site, editions).run()
