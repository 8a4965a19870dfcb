from_pypi --no-compile pytest==9.2.0 mypy==2.5.0 "psycopg[binary]==3.3.11" chromadb==1.5.9 qdrant-client==1.21.0 \
    faiss-cpu==1.16.1 rank-bm25==0.2.2 \
    llama-index-core==0.14.26 llama-index-readers-file==0.8.0 llama-index-retrievers-bm25==0.8.0 \
    llama-index-vector-stores-chroma==0.6.0 llama-index-vector-stores-qdrant==0.10.4 \
    llama-index-vector-stores-faiss==0.7.0 llama-index-vector-stores-postgres==0.9.0 \
    langchain==1.7.1 langgraph==1.3.6 langchain-core==1.9.8 langchain-classic==1.1.0 \
    langchain-community==0.4.2 langchain-text-splitters==1.2.0 \
    langchain-chroma==1.1.0 langchain-qdrant==1.1.0 langchain-postgres==0.0.19
