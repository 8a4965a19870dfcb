"""A release with one page edited, activated under load, on a Chroma index of 30,000 chunks.

    python3 bench/rollover.py [CHUNKS]

It fails if an unchanged chunk is written, if a request that retrieves only unchanged pages fails,
or if any request through `filtered` fails.
"""

import contextlib
import itertools
import random
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import call, package, report, seconds, serving, use_the_frameworks
from releases import build

if __name__ == "__main__":
    use_the_frameworks()

import chromadb
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode
from llama_index.vector_stores.chroma import ChromaVectorStore

CHUNKS_IN_A_PAGE, TOP_K, DIMENSIONS = 50, 20, 16
THREADS_OF_A_KIND = 2
# Before the activation, between it and the sync, and after the ingestion.
REQUESTS_IN_A_PHASE = 100


class Watched(BaseRetriever):
    """Notes which pages each thread has retrieved."""

    def __init__(self, retriever: BaseRetriever) -> None:
        super().__init__()
        self._retriever, self.seen = retriever, threading.local()

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        nodes = self._retriever.retrieve(query_bundle)
        self.seen.pages = {int(it.node_id.partition("#")[0]) for it in nodes}
        return nodes


class Rollover:
    def __init__(self, folder: Path, chunks: int) -> None:
        self.ambitgate = package(folder)
        from ambitgate import llama_index

        self.helpers, self.folder, self.pages = llama_index, folder, chunks // CHUNKS_IN_A_PAGE
        (folder / "docs").mkdir()
        for page in range(self.pages):
            self.file(page).write_text(f"Page {page}.")
        build(folder)
        self.activate()
        self.collection = chromadb.EphemeralClient().create_collection(
            "chunks", embedding_function=None
        )
        store = ChromaVectorStore(self.collection)
        self.index = VectorStoreIndex.from_vector_store(store, MockEmbedding(DIMENSIONS))
        self.ingest(range(self.pages), self.ambitgate.Gate(home=folder).release)

    def file(self, page: int) -> Path:
        return self.folder / f"docs/{page}.md"

    def activate(self) -> None:
        release, key = self.folder / "release", self.folder / "bench.pub"
        call(self.folder, "release", "activate", release, "--key", key)

    def ingest(self, pages: Any, release: Any) -> None:
        sources = self.ambitgate.Snapshot(self.folder / "docs")
        nodes = [
            TextNode(
                id_=f"{page}#{n}",
                text=f"{self.file(page).read_text()} Rule {n}.",
                metadata={"file_path": str(self.file(page))},
                embedding=near(page),
            )
            for page in pages
            for n in range(CHUNKS_IN_A_PAGE)
        ]
        self.index.insert_nodes(self.helpers.stamp(nodes, sources, release))

    def run(self, mode: str, gate: Any, edited: int) -> bool:
        self.file(edited).write_text(f"Page {edited}, edited.")
        build(self.folder)
        load = Load(self, gate, edited)
        with load.running(), self.writes() as written:
            load.wait()
            self.activate()
            load.wait()
            started = time.perf_counter()
            plan = self.helpers.sync(self.index, gate.release)
            assert plan["reingest"] == [self.file(edited).name], plan
            self.ingest([edited], gate.release)
            took = time.perf_counter() - started
            load.wait()

        assert load.failed["of the edited page"], "no request met the stale page"
        unchanged = sum(not it.startswith(f"{edited}#") for it in written)
        counts = {"unchanged chunks written": (unchanged, self.collection.count())}
        for kind in ("of unchanged pages", "through `filtered`"):
            counts[f"failed requests {kind}"] = (len(load.failed[kind]), len(load.made[kind]))
            for error in load.failed[kind][:3]:
                print(f"a request {kind} failed: {error!r}", file=sys.stderr)
        for name, (count, out_of) in counts.items():
            what = f"Rollover on Chroma, {mode}, synced and ingested in {seconds(took)}: {name}"
            report(what, f"{count:,}", f"of {out_of:,}", count / out_of, at_most=0)
        return not any(count for count, _ in counts.values())

    @contextlib.contextmanager
    def writes(self) -> Iterator[set[str]]:
        """The ids in each call that changes the collection."""
        written: set[str] = set()

        def noting(write: Callable[..., None]) -> Callable[..., None]:
            def noted(*, ids: list[str], **others: Any) -> None:
                written.update(ids)
                write(ids=ids, **others)

            return noted

        names = ("add", "delete", "update", "upsert")
        vars(self.collection).update({it: noting(getattr(self.collection, it)) for it in names})
        yield written
        assert written, "the edited page was not written"
        for name in names:
            del vars(self.collection)[name]


class Load:
    """Guarded engines, with `filtered` and without. Every fifth question is on the edited page."""

    KINDS = ("of unchanged pages", "of the edited page", "through `filtered`")

    def __init__(self, site: Rollover, gate: Any, edited: int) -> None:
        self._site, self._gate, self._edited = site, gate, edited
        self._stop = threading.Event()
        self.made: dict[str, list[int]] = {kind: [] for kind in self.KINDS}
        self.failed: dict[str, list[Exception]] = {kind: [] for kind in self.KINDS}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with ThreadPoolExecutor(2 * THREADS_OF_A_KIND) as pool:
            self._threads = [pool.submit(self._ask, it) for it in [False, True] * THREADS_OF_A_KIND]
            try:
                yield
            finally:
                self._stop.set()

    def wait(self) -> None:
        until = self._count() + REQUESTS_IN_A_PHASE
        while self._count() < until:
            for thread in filter(lambda it: it.done(), self._threads):
                thread.result()
            time.sleep(0.01)

    def _count(self) -> int:
        return sum(map(len, self.made.values()))

    def _ask(self, is_filtered: bool) -> None:
        site, helpers = self._site, self._site.helpers
        plain = Watched(site.index.as_retriever(similarity_top_k=TOP_K))
        screened = helpers.filtered(site.index, self._gate.release, similarity_top_k=TOP_K)
        engine = RetrieverQueryEngine.from_args(screened if is_filtered else plain, MockLLM(1))
        engine = helpers.guard(engine, self._gate)
        for turn in itertools.takewhile(lambda _: not self._stop.is_set(), itertools.count()):
            page = random.randrange(site.pages) if turn % 5 else self._edited
            plain.seen.pages, errors = {page}, []
            try:
                engine.query(QueryBundle("question", embedding=near(page)))
            except Exception as error:
                errors.append(error)
            kind = self.KINDS[2 if is_filtered else self._edited in plain.seen.pages]
            self.made[kind].append(page)
            self.failed[kind] += errors


def near(page: int) -> list[float]:
    centre = random.Random(page)
    return [centre.gauss(0, 1) + random.gauss(0, 0.2) for _ in range(DIMENSIONS)]


def main(chunks: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        site = Rollover(Path(name), chunks)
        held = site.run("embedded", site.ambitgate.Gate(home=name), edited=1)
        with serving(Path(name)) as (url, token):
            held &= site.run("through `serve`", site.ambitgate.Gate(url=url, token=token), edited=2)
    sys.exit(0 if held else "a rollover wrote unchanged chunks or failed requests")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30_000)
