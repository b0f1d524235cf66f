"""OpenAI's SDK and LangChain get llama.cpp's vectors through the gateway, with a user's key, and are billed."""

import json
import math
import shlex
import subprocess
from contextlib import closing
from pathlib import Path

import command_line
import convert_bert
import httpx2
import openai
from langchain_openai import OpenAIEmbeddings
from servers import llama

from harness import Gateway

CONFIG = """
schema_version = 1
keys.user.key_env = "CLIENT_KEY"

[llm_clients]
embedder = {{ format = "openai_chat", base_url = "{embedder}/v1", api_key_env = "UPSTREAM_KEY" }}
reranker = {{ format = "openai_chat", base_url = "{reranker}/v1", api_key_env = "UPSTREAM_KEY" }}

[targets]
embedder = {{ id = "minilm", llm_client = "embedder", price = {{ input = {price}, output = 0 }} }}
reranker = {{ id = "marco", llm_client = "reranker", price = {{ input = {price}, output = 0 }} }}

[routes]
vectors = {{ id = "vectors", type = "passthrough", target = "embedder" }}
ranks = {{ id = "ranks", type = "passthrough", target = "reranker" }}
"""
PRICE = 20.0
QUESTION = "What is the capital of France?"
TEXTS = ["Whales are mammals.", "Paris is the capital of France.", "Rust has no garbage collector."]
BEST = 1

Vectors = list[list[float]]


def sdk(url: str, key: str) -> openai.OpenAI:
    http = httpx2.Client(trust_env=False)  # no proxy on the way to loopback
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=http)


def are_alike(vectors: Vectors, others: Vectors) -> bool:
    """llama.cpp's last digits depend on how it batches the texts."""
    return all(math.dist(a, b) < 1e-2 for a, b in zip(vectors, others, strict=True))


def nearest(vectors: Vectors, query: list[float]) -> int:
    return min(range(len(vectors)), key=lambda index: math.dist(vectors[index], query))


def try_clients(gateway: Gateway, embedder: str) -> tuple[dict[str, bool], int]:
    """Whether each client is served rightly, and the tokens that llama.cpp counts for all that they send."""
    own = sdk(embedder, Gateway.UPSTREAM_KEY).embeddings
    direct, question = own.create(model="minilm", input=TEXTS), own.create(model="minilm", input=QUESTION)
    expected = [item.embedding for item in direct.data]

    def vectors(**options: object) -> Vectors:
        request: dict = {"model": "vectors", "input": TEXTS, **options}
        return [item.embedding for item in sdk(gateway.url, Gateway.CLIENT_KEY).embeddings.create(**request).data]

    # LangChain would otherwise send the tokens of OpenAI's models, which mean other words to this one.
    settings: dict = {"base_url": gateway.url, "api_key": Gateway.CLIENT_KEY, "check_embedding_ctx_length": False}
    langchain = OpenAIEmbeddings(model="vectors", **settings)
    documents = langchain.embed_documents(TEXTS)
    ranked = gateway.http.post(
        "/v1/rerank",
        json={"model": "ranks", "query": QUESTION, "documents": TEXTS},
        headers={"authorization": f"Bearer {Gateway.CLIENT_KEY}"},
    ).json()
    shortened = [[number / math.hypot(*it[:64]) for number in it[:64]] for it in expected]
    verdicts = {
        "OpenAI's SDK, in Base64": are_alike(vectors(), expected),
        "OpenAI's SDK, in numbers": are_alike(vectors(encoding_format="float"), expected),
        "OpenAI's SDK, in 64 dimensions": are_alike(vectors(dimensions=64), shortened),
        "LangChain's documents": are_alike(documents, expected),
        "LangChain's query finds its answer": nearest(documents, langchain.embed_query(QUESTION)) == BEST,
        "rerank finds the answer": max(ranked["results"], key=lambda it: it["relevance_score"])["index"] == BEST,
    }
    return verdicts, 4 * direct.usage.prompt_tokens + question.usage.prompt_tokens + ranked["usage"]["prompt_tokens"]


def main(command: str, server: Path, folder: Path) -> bool:
    models = {convert_bert.EMBEDDER: folder / "minilm.gguf", convert_bert.RERANKER: folder / "marco.gguf"}
    for repository, path in models.items():
        if not path.exists():
            convert_bert.convert(repository, path)
    locked = ("--api-key", Gateway.UPSTREAM_KEY)
    with (
        llama(server, models[convert_bert.EMBEDDER], "--embeddings", *locked) as embedder,
        llama(server, models[convert_bert.RERANKER], "--reranking", *locked) as reranker,
        closing(Gateway(command, CONFIG.format(embedder=embedder, reranker=reranker, price=PRICE))) as gateway,
    ):
        verdicts, tokens = try_clients(gateway, embedder)
        gateway.process.terminate()  # writes the calls that are waiting
        gateway.process.wait(60)
        usage = [shlex.split(command)[0], "usage", "--by", "key", "--json"]
        [line] = json.loads(subprocess.check_output(usage, env={"HOME": str(gateway.folder)}))["lines"]
    is_billed = line["key"] == "user" and math.isclose(line["cost_usd"], tokens * PRICE / 1e6)
    verdicts[f"the ledger has ${line['cost_usd']:.5f} for {tokens} tokens in {line['calls']} calls"] = is_billed
    for name, is_right in verdicts.items():
        print(f"{'ok' if is_right else 'FAILED':6} {name}")
    return all(verdicts.values())


if __name__ == "__main__":
    command_line.run(main, __doc__, "where the converted models are kept")
