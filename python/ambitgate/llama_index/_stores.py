"""Syncing all that stands behind an index or a retriever: vectors, nodes and their parents."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

from llama_index.core import VectorStoreIndex
from llama_index.core.retrievers import AutoMergingRetriever, BaseRetriever, VectorIndexRetriever
from llama_index.core.schema import Document, NodeRelationship
from llama_index.core.storage.docstore import BaseDocumentStore
from llama_index.core.vector_stores import SimpleVectorStore
from llama_index.core.vector_stores.types import BasePydanticVectorStore

from .._errors import Error
from .._release import Release
from ..index import TEXT, Chroma, Page, Pgvector, Qdrant, Report, Store, sync_all
from ._graph import Rewriter, kinds_of
from ._nodes import origin_of

Target: TypeAlias = VectorStoreIndex | BasePydanticVectorStore | BaseRetriever | BaseDocumentStore


def sync(
    index: Target,
    release: Release,
    *,
    confirm_delete: int = 0,
    docstores: Iterable[BaseDocumentStore] | None = None,
) -> Report:
    """Deletes what `release` does not approve, from a vector store and from its docstores.

    The report is the vector store's. What cannot be reached raises before anything is changed.

    Args:
        confirm_delete: As for `Store.sync`.
        docstores: Those that hold parents, if neither the index nor the retriever has them.
    """
    parts = [*_parts_of(index), *(docstores or ())]
    indexes = _distinct(parts, VectorStoreIndex)
    # An index whose store has no text keeps its nodes in its docstore.
    parts += [it.vector_store for it in indexes if it.vector_store.stores_text]
    parts += [it.docstore for it in indexes]
    vectors = {_store_of(it): it for it in _distinct(parts, BasePydanticVectorStore)}
    nodes = [_Docstore(it, indexes) for it in _distinct(parts, BaseDocumentStore)]
    if vectors and not (nodes := [it for it in nodes if any(it.pages())]) and docstores is None:
        _refuse_to_strand_parents(vectors, release)

    tables = [it for it in vectors if isinstance(it, Pgvector)]
    reports = [it.sync(release, confirm_delete=confirm_delete) for it in tables]
    if stores := [it for it in (*vectors, *nodes) if isinstance(it, Store)]:
        reports.append(sync_all(stores, release, confirm_delete=confirm_delete))
    for store in stores:
        if isinstance(store, Qdrant):
            store.create_indexes()
    return reports[0]


def _distinct(parts: list[object], kind: type) -> list[Any]:
    return list({id(it): it for it in parts if isinstance(it, kind)}.values())


def _parts_of(target: object) -> list[object]:
    """The indexes and the stores that it reads."""
    if isinstance(target, VectorStoreIndex | BasePydanticVectorStore | BaseDocumentStore):
        return [target]
    if isinstance(target, VectorIndexRetriever):
        return [target._index]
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
        return Qdrant(store.client, store.collection_name)
    if "PGVectorStore" in kinds:
        store._initialize()
        url = store.client.url.set(drivername="postgresql").render_as_string(hide_password=False)
        return Pgvector(url, f"{store.schema_name}.data_{store.table_name}", direct=True)
    raise _cannot_sync(f"this {type(store).__name__}")


def _refuse_to_strand_parents(vectors: dict[Store | Pgvector, Any], release: Release) -> None:
    """Children with a new release id would be merged into parents that have the old one."""
    for store, vector_store in vectors.items():
        if isinstance(store, Store):
            sample = [it for page in islice(store.pages(), 1) for it in page.values()]
        else:
            with vector_store._session() as session:
                rows = session.query(vector_store._table_class.metadata_).limit(Store.BATCH)
                sample = [row[0] for row in rows]
        if any(map(_has_parent, sample)) and store.audit(release)["restamp"]:
            reason = "these nodes have parents, which need the new release id too"
            help = "sync the auto-merging retriever, or give `docstores=[...]`"
            raise Error("index_invalid", reason, help)


def _has_parent(metadata: Any) -> bool:
    node = json.loads((metadata or {}).get("_node_content", "{}"))
    return NodeRelationship.PARENT.value in node.get("relationships", ())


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
        # A pipeline's whole documents are there to be compared, unless an index has them as nodes.
        indexed = {it for index in self._indexes for it in index.index_struct.nodes_dict.values()}
        return {
            node.node_id: {**node.metadata, TEXT: origin_of(node).text}
            for node in nodes
            if node is not None and (node.node_id in indexed or not isinstance(node, Document))
        }


def _is_flat_faiss(store: Any) -> bool:
    return "FaissVectorStore" in kinds_of(store) and "IndexFlatCodes" in kinds_of(store.client)


def _remove_from_faiss(vectors: Any, kept: dict[str, str]) -> dict[str, str]:
    """A flat index knows a vector by its position, and closes the gaps. Returns the new ones."""
    import numpy

    gone = [at for at in range(vectors.ntotal) if str(at) not in kept]
    vectors.remove_ids(numpy.array(gone, dtype="int64"))
    return {str(at): kept[old] for at, old in enumerate(sorted(kept, key=int))}
