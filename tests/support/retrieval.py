"""Texts to embed and to rerank, and their results from Tenon and sentence-transformers."""

import numpy as np

# In Latin, Cyrillic, Arabic, Devanagari, Chinese and Hangul.
SIX_SCRIPTS = [
    "Crème brûlée is a custard under a layer of burnt sugar.",
    "Реки несут ил к морю и строят там дельты.",
    "تحمل الأنهار الطمي إلى البحر وتبني الدلتا هناك.",
    "नदियाँ गाद को समुद्र तक ले जाती हैं और वहाँ डेल्टा बनाती हैं।",
    "河流把泥沙带到海里，并在那里形成三角洲。",  # noqa: RUF001
    "강은 진흙을 바다로 옮겨 그곳에 삼각주를 만든다.",
]
LONG = "Rivers carry silt to the sea. " * 36 + "Volcanoes build islands of basalt. " * 60
TEXTS = [*SIX_SCRIPTS, "a", LONG]

QUERY = "How are deltas formed?"
DOCUMENTS = ["Rivers carry silt to the sea, and build deltas there.", *TEXTS, ""]

EXACT = ["--kv-type", "f32"]


def their_vectors(folder, texts=TEXTS):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu").encode(texts, batch_size=1)


def their_scores(folder, query=QUERY, documents=DOCUMENTS, **options):
    from sentence_transformers import CrossEncoder

    pairs = [(query, document) for document in documents]
    return CrossEncoder(str(folder), device="cpu").predict(pairs, batch_size=1, **options)


def rerank(server, query=QUERY, documents=DOCUMENTS, **fields):
    reply = server.post("/v1/rerank", {"query": query, "documents": documents, **fields})
    assert reply.status == 200, reply.text
    return reply.json()


def served_scores(server, *texts, **fields):
    """In the order of the documents."""
    results = sorted(rerank(server, *texts, **fields)["results"], key=lambda each: each["index"])
    return np.array([each["relevance_score"] for each in results])
