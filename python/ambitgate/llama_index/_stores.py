"""Syncing all that stands behind an index or a retriever: vectors, nodes and their parents."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, starmap
from typing import Any, TypeAlias, overload

from llama_index.core import VectorStoreIndex
from llama_index.core.ingestion import IngestionPipeline
from llama_index.core.retrievers import AutoMergingRetriever, BaseRetriever, VectorIndexRetriever
from llama_index.core.schema import BaseNode, Document, NodeRelationship
from llama_index.core.storage.docstore import BaseDocumentStore, SimpleDocumentStore
from llama_index.core.vector_stores import SimpleVectorStore
from llama_index.core.vector_stores.types import BasePydanticVectorStore
from llama_index.core.vector_stores.utils import metadata_dict_to_node

from .._errors import Error
from .._native import SOURCE_ID
from .._release import Release, listed
from ..index import TEXT, Chroma, Page, Pgvector, Qdrant, Report, Store, sync_all
from ._graph import Rewriter, kinds_of
from ._nodes import origin_of

Target: TypeAlias = (
    VectorStoreIndex
    | IngestionPipeline
    | BasePydanticVectorStore
    | BaseRetriever
    | BaseDocumentStore
)
Docstores: TypeAlias = Iterable[BaseDocumentStore] | None
Vectors: TypeAlias = dict[Store | Pgvector, Any]

_SAMPLED = 300


@overload
def sync(
    index: Target, release: Release, *, confirm_delete: int = 0, docstores: Docstores = None
) -> Report: ...
@overload
def sync(
    index: Target,
    release: Sequence[Release],
    *,
    confirm_delete: int = 0,
    docstores: Docstores = None,
) -> list[Report]: ...
def sync(
    index: Target,
    release: Release | Sequence[Release],
    *,
    confirm_delete: int = 0,
    docstores: Docstores = None,
) -> Report | list[Report]:
    """Deletes what `release` does not approve, from a vector store and from its docstores.

    The report is the vector store's. What cannot be reached raises before anything is changed.

    Args:
        confirm_delete: As for `Store.sync`.
        docstores: Those that hold parents or a pipeline's hashes, if `index` does not have them.
    """
    releases, parts = listed(release), [*_parts_of(index), *(docstores or ())]
    indexes = _distinct(parts, VectorStoreIndex)
    # An index whose store has no text keeps its nodes in its docstore.
    parts += [it.vector_store for it in indexes if it.vector_store.stores_text]
    parts += [it.docstore for it in indexes]
    vectors = {_store_of(it): it for it in _distinct(parts, BasePydanticVectorStore)}
    held = _distinct(parts, BaseDocumentStore)
    nodes = [_Docstore(it, indexes) for it in held]
    if vectors and not (nodes := [it for it in nodes if any(it.pages())]) and docstores is None:
        _refuse_to_strand_parents(vectors, releases)

    reports = sync_all([*vectors, *nodes], releases, confirm_delete=confirm_delete)
    if vectors or indexes:
        incomplete = {source for it in reports for source in it["reingest"]}
        _forget_what_is_gone(held, vectors, nodes, incomplete)
    return reports[0] if isinstance(release, Release) else reports


def _forget_what_is_gone(
    docstores: list[BaseDocumentStore],
    vectors: Vectors,
    nodes: list["_Docstore"],
    incomplete: set[str],
) -> None:
    """A pipeline skips a document whose hash it knows, even if the nodes have been deleted."""
    known = [(it, key) for it in docstores for key in it.get_all_document_hashes().values()]
    if not known:
        return
    stored = chain(*starmap(_nodes_in, vectors.items()), *(it.nodes() for it in nodes))
    whole = {
        key
        for node in stored
        if node.metadata.get(SOURCE_ID) not in incomplete
        for key in (node.node_id, node.ref_doc_id)
    }
    for docstore, key in known:
        if key not in whole:
            # Given another hash rather than none, a pipeline first deletes any nodes that are left.
            docstore.set_document_hash(key, f"stale:{key}")


def _distinct(parts: list[object], kind: type) -> list[Any]:
    return list({id(it): it for it in parts if isinstance(it, kind)}.values())


def _parts_of(target: object) -> list[object]:
    """The indexes and the stores that it reads."""
    if isinstance(target, VectorStoreIndex | BasePydanticVectorStore | BaseDocumentStore):
        return [target]
    if isinstance(target, VectorIndexRetriever):
        return [target._index]
    if isinstance(target, IngestionPipeline):
        if target.vector_store is None:
            raise TypeError("this pipeline has no store; sync the index, with `docstores=[...]`")
        return [target.vector_store, target.docstore]
    inner: list[object] = []

    def collect(value: object, owner: object) -> object:
        if not isinstance(value, BaseRetriever):
            return None
        inner.extend(_parts_of(value))
        return value

    if isinstance(target, BaseRetriever):
        Rewriter(collect).inside(target)
    if isinstance(target, AutoMergingRetriever):
        inner.append(target._storage_context.docstore)
    if not inner or getattr(target, "_node_dict", None):
        raise _cannot_sync(f"a {type(target).__name__}, which keeps nodes of its own")
    return inner


def _store_of(store: Any) -> Store | Pgvector:
    kinds = kinds_of(store)
    if "ChromaVectorStore" in kinds:
        return Chroma(store.client)
    if "QdrantVectorStore" in kinds and store.client is not None:
        if not store.client.collection_exists(store.collection_name):
            # LlamaIndex makes the collection for the first node. Until then the store is empty.
            return _Docstore(SimpleDocumentStore(), [])
        return Qdrant(store.client, store.collection_name)
    if "PGVectorStore" in kinds:
        store._initialize()
        url = store.client.url.set(drivername="postgresql").render_as_string(hide_password=False)
        return Pgvector(url, f"{store.schema_name}.data_{store.table_name}", direct=True)
    raise _cannot_sync(f"this {type(store).__name__}")


def _refuse_to_strand_parents(vectors: Vectors, releases: list[Release]) -> None:
    """Children with a new release id would be merged into parents that have the old one."""
    for store, vector_store in vectors.items():
        sample = islice(_nodes_in(store, vector_store), _SAMPLED)
        has_parents = any(NodeRelationship.PARENT in it.relationships for it in sample)
        if has_parents and any(store.audit(it)["restamp"] for it in releases):
            reason = "these nodes have parents, which need the new release id too"
            help = "sync the auto-merging retriever, or give `docstores=[...]`"
            raise Error("index_invalid", reason, help)


def _nodes_in(store: Store | Pgvector, vector_store: Any) -> Iterator[BaseNode]:
    def rows() -> Iterator[Any]:
        if isinstance(store, Store):
            yield from (it for page in store.pages() for it in page.values())
        else:
            with vector_store._session() as session:
                query = session.query(vector_store._table_class.metadata_)
                yield from (row[0] for row in query.yield_per(Store.BATCH))

    return (metadata_dict_to_node(it) for it in rows() if it and it.get("_node_content"))


def _cannot_sync(what: str) -> TypeError:
    return TypeError(f"cannot sync {what}; build it again, and until then use `filtered`")


class _Docstore(Store):
    """A docstore's nodes, and the vectors of those indexes that keep their text in it."""

    def __init__(self, docstore: BaseDocumentStore, indexes: list[VectorStoreIndex]) -> None:
        self._docstore = docstore
        self._indexes = [it for it in indexes if it.docstore is docstore]
        self._textless = [it for it in self._indexes if not it.vector_store.stores_text]
        for store in (it.vector_store for it in self._textless):
            if not isinstance(store, SimpleVectorStore) and not _is_flat_faiss(store):
                raise _cannot_sync(f"this {type(store).__name__}, which cannot delete a vector")

    def nodes(self) -> list[BaseNode]:
        return self._chunks(self._docstore.docs.values())

    def pages(self) -> Iterator[Page]:
        yield self._page(self._docstore.docs.values())

    def get(self, ids: list[str]) -> Page:
        return self._page(self._docstore.get_document(it, raise_error=False) for it in ids)

    def update(self, changes: dict[str, dict[str, Any]]) -> None:
        nodes = self._docstore.get_nodes(list(changes))
        for node in nodes:
            node.metadata.update(changes[node.node_id])
        self._docstore.add_documents(nodes, allow_update=True)
        # The default store filters on metadata of its own.
        for store in (it.vector_store for it in self._textless):
            if isinstance(store, SimpleVectorStore):
                for node_id in changes.keys() & store.data.metadata_dict.keys():
                    store.data.metadata_dict[node_id].update(changes[node_id])

    def delete(self, ids: list[str]) -> None:
        gone = set(ids)
        for index in self._indexes:
            store, struct = index.vector_store, index.index_struct
            kept = {at: it for at, it in struct.nodes_dict.items() if it not in gone}
            if isinstance(store, SimpleVectorStore):
                store.delete_nodes(ids)
            elif not store.stores_text:
                kept = _remove_from_faiss(store.client, kept)
            struct.nodes_dict = kept
            index.storage_context.index_store.add_index_struct(struct)
        for node_id in ids:
            self._docstore.delete_document(node_id, raise_error=False)

    def _page(self, nodes: Iterable[Any]) -> Page:
        return {it.node_id: {**it.metadata, TEXT: origin_of(it).text} for it in self._chunks(nodes)}

    def _chunks(self, nodes: Iterable[Any]) -> list[BaseNode]:
        # A pipeline's whole documents are there to be compared, unless an index has them as nodes.
        indexed = {it for index in self._indexes for it in index.index_struct.nodes_dict.values()}
        return [
            node
            for node in nodes
            if node is not None and (node.node_id in indexed or not isinstance(node, Document))
        ]


def _is_flat_faiss(store: Any) -> bool:
    return "FaissVectorStore" in kinds_of(store) and "IndexFlatCodes" in kinds_of(store.client)


def _remove_from_faiss(vectors: Any, kept: dict[str, str]) -> dict[str, str]:
    """A flat index knows a vector by its position, and closes the gaps. Returns the new ones."""
    import numpy

    gone = [at for at in range(vectors.ntotal) if str(at) not in kept]
    vectors.remove_ids(numpy.array(gone, dtype="int64"))
    return {str(at): kept[old] for at, old in enumerate(sorted(kept, key=int))}
