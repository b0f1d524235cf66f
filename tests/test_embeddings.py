"""Embeddings, reranking and moderation go through a route like any call."""

import base64
import json
import os
import sqlite3
import struct
from contextlib import closing

import httpx2
import openai
import pytest

from harness import Gateway, Script, eventually
from pages import blocks
from team import SELECTED, budget, key, secret

TOKENS_EACH = 10
# A token costs $0.001.
MODELS = {
    "vectors": ("chat", "vectors-1"),
    "other": ("responses", "other-1"),
    "gemini": ("gemini", "gemini-embedding-001"),
    "vertex": ("vertex", "gemini-embedding-2"),
    "predict": ("vertex", "text-embedding-005"),
    "titan": ("bedrock", "amazon.titan-embed-text-v2:0"),
    "nova": ("bedrock", "amazon.nova-2-multimodal-embeddings-v1:0"),
    "cohere": ("bedrock", "us.cohere.embed-v4:0"),
    "unknown": ("bedrock", "maker.embedder"),
}
CONFIG = """
[llm_clients.gemini]
format = "gemini"
base_url = "{url}/v1beta"
api_key_env = "UPSTREAM_KEY"

[llm_clients.vertex]
format = "gemini"
platform = "vertex"
project = "p"
region = "global"
base_url = "{url}/v1"
api_key_env = "UPSTREAM_KEY"

[llm_clients.bedrock]
format = "bedrock_converse"
platform = "bedrock"
region = "us-east-1"
base_url = "{url}"
api_key_env = "UPSTREAM_KEY"
max_retries = 0

[llm_clients.second]
format = "openai_chat"
base_url = "{url}/second"

[targets.spread]
id = "vectors-1"
deployments = [{{ llm_client = "chat" }}, {{ llm_client = "second", priority = 1 }}]

[routes.spread]
id = "spread"
type = "passthrough"
target = "spread"

[routes.or_other]
id = "or-other"
type = "passthrough"
target = "titan"
fallbacks = ["other"]
reply_model = "requested"
""" + "".join(
    f'[targets.{name}]\nid = "{id}"\nllm_client = "{client}"\nprice.input = 1000\nprice.output = 0\n'
    f'[routes.{name}]\nid = "{name}"\ntype = "passthrough"\ntarget = "{name}"\n'
    for name, (client, id) in MODELS.items()
)
DOWN = Script.json({"error": {"message": "down"}}, 503)


def vector(text, dimensions=None):
    return [float(len(text)), 0.5, -0.25, 2.0][:dimensions]


def packed(numbers):
    return base64.b64encode(struct.pack(f"<{len(numbers)}f", *numbers)).decode()


def provide(seen):
    """Each provider's API, as its own SDK or manual spells it. The OpenAI one ignores the settings, as some do."""
    body = seen.body
    if seen.path.endswith("/embeddings"):
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        data = [{"object": "embedding", "index": n, "embedding": vector(it)} for n, it in enumerate(texts)]
        usage = dict.fromkeys(["prompt_tokens", "total_tokens"], TOKENS_EACH * len(texts))
        return Script.json({"object": "list", "data": data, "model": body["model"], "usage": usage, "own": 1})
    if seen.path.endswith(":batchEmbedContents"):
        assert len(body["requests"]) <= 100
        values = [
            vector(it["content"]["parts"][0]["text"], it.get("embedContentConfig", it).get("outputDimensionality"))
            for it in body["requests"]
        ]
        usage = {"promptTokenCount": TOKENS_EACH * len(values)}
        return Script.json({"embeddings": [{"values": it} for it in values], "usageMetadata": usage})
    if seen.path.endswith(":predict"):
        size, counts = body.get("parameters", {}).get("outputDimensionality"), {"token_count": float(TOKENS_EACH)}
        values = [vector(it["content"], size) for it in body["instances"]]
        return Script.json({"predictions": [{"embeddings": {"values": it, "statistics": counts}} for it in values]})
    if "inputText" in body:
        numbers = vector(body["inputText"], body.get("dimensions"))
        return Script.json({"embedding": numbers, "inputTextTokenCount": TOKENS_EACH})
    if "texts" in body:
        assert len(body["texts"]) <= 96 and body["input_type"]
        values = [vector(it, body.get("output_dimension")) for it in body["texts"]]
        reply = {"embeddings": {"float": values} if "output_dimension" in body else values}
    else:
        asked = body["singleEmbeddingParams"]
        values = [vector(asked["text"]["value"], asked.get("embeddingDimension"))]
        reply = {"embeddings": [{"embeddingType": "TEXT", "embedding": values[0]}]}
    return Script.json(reply, headers={"x-amzn-bedrock-input-token-count": str(TOKENS_EACH * len(values))})


@pytest.fixture
def serve(team):
    def _serve(more="", **options):
        team.upstream.responder = provide
        ledger = f'[ledger]\npath = "{team.folder}/ledger"\n'
        return team.start(CONFIG.format(url=team.upstream.url) + ledger + key("ann") + more, **options)

    return _serve


def sdk(gateway):
    http = httpx2.Client(trust_env=False)
    return openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=secret("ann"), max_retries=0, http_client=http)


def post(gateway, model="vectors", who="ann", path="/v1/embeddings", **fields):
    return gateway.http.post(path, json={"model": model, "input": "Hi", **fields}, headers=gateway.shown(who))


def spent(team, calls):
    """The dollars in the ledger, once it has `calls`."""

    def totals():
        with closing(sqlite3.connect(team.folder / "ledger", timeout=20)) as ledger:
            row = ledger.execute("SELECT count(*), total(cost_usd) FROM calls").fetchone()
        return row if row[0] >= calls else None

    count, dollars = eventually(totals)
    assert count == calls
    return dollars


@pytest.mark.parametrize(
    ("model", "path", "calls"),
    [
        ("vectors", "/v1/embeddings", 1),
        ("gemini", "/v1beta/models/gemini-embedding-001:batchEmbedContents", 2),
        ("vertex", "/v1/publishers/google/models/gemini-embedding-2:batchEmbedContents", 2),
        ("predict", "/v1/publishers/google/models/text-embedding-005:predict", 1),
        ("titan", "/model/amazon.titan-embed-text-v2%3A0/invoke", 101),
        ("nova", "/model/amazon.nova-2-multimodal-embeddings-v1%3A0/invoke", 101),
        ("cohere", "/model/us.cohere.embed-v4%3A0/invoke", 2),
    ],
)
def test_each_provider_serves_the_sdk_and_is_billed(serve, team, model, path, calls):
    gateway, texts = serve(), ["é" * n for n in range(1, 102)]
    reply = sdk(gateway).embeddings.create(model=model, input=texts)
    assert [(it.index, it.embedding) for it in reply.data] == list(enumerate(map(vector, texts)))
    assert (reply.model, reply.usage.prompt_tokens) == (MODELS[model][1], 1010)
    assert {seen.path for seen in team.upstream.seen} == {path}
    assert all(Gateway.UPSTREAM_KEY in str(seen.headers) for seen in team.upstream.seen)
    assert spent(team, calls) == pytest.approx(1.01)
    if model != "vectors":
        for encoding, expected in [("float", [2, 0.5]), ("base64", packed([2, 0.5]))]:
            reply = post(gateway, model, dimensions=2, encoding_format=encoding)
            assert reply.json()["data"][0]["embedding"] == expected
            assert "x-switchyard-diagnostics" not in reply.headers


def test_a_wildcard_embeds_with_the_model_that_is_named(serve, team):
    more = '[targets.any]\nid = "*"\nllm_client = "bedrock"\n'
    gateway = serve(more + '[routes.any]\nid = "aws/*"\ntype = "passthrough"\ntarget = "any"\n')
    assert post(gateway, "aws/amazon.titan-embed-text-v2:0").json()["data"][0]["embedding"] == vector("Hi")
    assert spent(team, 1) == pytest.approx(TOKENS_EACH * 0.02e-6)


def test_what_fits_passes_as_the_same_bytes(serve, team):
    gateway = serve()
    sent = b'{"input": [[1, 2], [3]],  "model":"vectors", "own": {"a": 1}, "encoding_format": "base64"}'
    given = json.dumps({"data": [{"embedding": packed([1.5])}] * 2, "usage": {"total_tokens": 3}, "own": 2}).encode()
    team.upstream.play(Script([given]))
    headers = gateway.shown("ann") | {"content-type": "application/json"}
    reply = gateway.http.post("/embeddings", content=sent, headers=headers)
    assert (team.upstream.seen[0].raw, reply.content) == (sent.replace(b"vectors", b"vectors-1"), given)
    assert reply.headers[SELECTED] == "vectors-1" and "x-switchyard-request-id" in reply.headers
    assert spent(team, 1) == pytest.approx(0.003)


def test_a_server_that_ignores_the_settings_is_made_up_for(serve, team):
    gateway = serve()
    assert post(gateway, encoding_format="base64").json()["data"][0]["embedding"] == packed(vector("Hi"))
    team.upstream.play(Script.json({"data": [{"index": 0, "embedding": packed([3, 4, 12])}]}))
    reply = post(gateway, dimensions=2)
    assert reply.json()["data"][0]["embedding"] == [0.6, 0.8]
    assert reply.headers["x-switchyard-diagnostics"] == "emulated dimensions"
    assert reply.json()["usage"]["prompt_tokens"] > 0


def test_escapes_in_a_packed_vector_do_not_make_it_seem_too_long(serve, team):
    escaped = packed([3]).replace("=", "\\u003d")
    given = f'{{"data":[{{"embedding":"{escaped}"}}],"usage":{{"prompt_tokens":1}}}}'.encode()
    team.upstream.play(Script([given]))
    reply = post(serve(), dimensions=1, encoding_format="base64")
    assert reply.content == given and "x-switchyard-diagnostics" not in reply.headers


def test_a_reply_may_have_more_values_than_a_request(serve, team):
    numbers = json.dumps([0.5] * 1100)
    team.upstream.play(Script([('{"data":[' + ",".join([f'{{"embedding":{numbers}}}'] * 2048) + "]}").encode()]))
    assert len(post(serve(), input=["a"] * 2048).json()["data"]) == 2048


def test_a_providers_own_members_are_sent_and_others_reported(serve, team):
    reply = post(serve(), "gemini", task_type="RETRIEVAL_QUERY", colour="red", user="u")
    assert team.upstream.seen[0].body["requests"] == [
        {"content": {"parts": [{"text": "Hi"}]}, "model": "models/gemini-embedding-001", "taskType": "RETRIEVAL_QUERY"}
    ]
    assert reply.headers["x-switchyard-diagnostics"] == "dropped field (colour)"


def test_failures_are_retried_and_passed_to_a_sibling(serve, team):
    gateway = serve(retries=1)
    team.upstream.play(Script([b"<html>"]))
    assert post(gateway).status_code == 200
    team.upstream.play(DOWN)
    assert post(gateway, "spread").headers["x-switchyard-deployment"] == "second"
    assert [seen.path for seen in team.upstream.seen] == ["/v1/embeddings"] * 3 + ["/second/embeddings"]


def test_embeddings_that_fail_leave_a_models_answers_alone(serve, team):
    gateway = serve()
    for _ in range(6):
        team.upstream.play(DOWN, DOWN)
        assert post(gateway, "backed").status_code == 503
    team.upstream.responder = team.respond
    assert gateway.ask("ann", "backed").headers[SELECTED] == "strong"


def test_only_a_listed_fallback_serves_and_then_it_serves_all(serve, team):
    gateway, texts = serve(top='default_route = "other"'), ["a", "bb", "ccc"]
    assert post(gateway, "misspelt").status_code == 404
    team.upstream.play(DOWN)
    reply = post(gateway, "or-other", input=texts)
    assert [it["embedding"] for it in reply.json()["data"]] == list(map(vector, texts))
    assert (reply.json()["model"], reply.headers[SELECTED]) == ("or-other", "other-1")
    assert [seen.body.get("input") for seen in team.upstream.seen] == [None, ["a"], ["bb", "ccc"]]
    # Once one model has embedded a part, no other may embed the rest.
    team.upstream.reset()
    team.upstream.responder = lambda seen: provide(seen) if seen.body["inputText"] == "a" else DOWN
    assert post(gateway, "or-other", input=texts).status_code == 503
    assert all(seen.path.endswith("/invoke") for seen in team.upstream.seen)


def test_a_keys_limits_hold(serve, team):
    limits = {
        "few": "requests_per_minute = 1",
        "short": "tokens_per_minute = 100",
        "narrow": 'routes = ["other"]',
        "poor": budget(0.1) + 'routes = ["vectors"]',
    }
    gateway = serve("".join(key(name, more) for name, more in limits.items()))
    assert [post(gateway, who="few").status_code for _ in range(2)] == [200, 429]
    assert [post(gateway, who="short", input=it).status_code for it in ([1] * 500, "Hi")] == [429, 200]
    assert post(gateway, who="narrow").status_code == 403
    assert post(gateway, who="poor", input=["a"] * 10).status_code == 200
    eventually(lambda: post(gateway, who="poor").status_code in (402, 429))


@pytest.mark.parametrize(
    ("model", "fields", "cause"),
    [
        ("vectors", {"input": []}, "from 1 to 2048"),
        ("vectors", {"input": ["a"] * 2049}, "from 1 to 2048"),
        ("vectors", {"input": None}, "input"),
        ("vectors", {"dimensions": 0}, "dimensions"),
        ("vectors", {"encoding_format": "hex"}, "`float` or `base64`"),
        ("vectors", {"Model": "dear"}, "must be spelled `model`"),
        ("vectors", {"user": "u" * 70_000}, "64 KiB"),
        ("gemini", {"input": [[1, 2]]}, "check_embedding_ctx_length=False"),
        ("unknown", {}, "Titan, Nova and Cohere"),
        ("signing", {}, "anthropic_messages"),
        ("escalating", {}, "only a `passthrough` route"),
    ],
)
def test_what_cannot_be_served_is_refused_before_any_call(serve, team, model, fields, cause):
    reply = post(serve(), model, **fields)
    assert (reply.status_code, team.upstream.seen) == (400, [])
    assert cause in reply.json()["error"]["message"]


@pytest.mark.parametrize("path", ["/v1/rerank", "/v2/rerank", "/rerank", "/v1/moderations", "/moderations"])
def test_rerank_and_moderation_are_passed_on(serve, team, path):
    given = {"results": [{"index": 0}], "usage": {"total_tokens": 7}}
    team.upstream.play(Script.json(given))
    assert post(serve(), path=path, query="q", documents=["d"]).json() == given
    [seen] = team.upstream.seen
    assert seen.path == "/v1/" + path.split("/")[-1]
    assert seen.body == {"model": "vectors-1", "input": "Hi", "query": "q", "documents": ["d"]}
    assert spent(team, 1) == pytest.approx(0.007)


def test_moderation_without_a_model_asks_for_openais_usual_one(serve, team):
    gateway = serve('[routes.m]\nid = "omni-moderation-latest"\ntype = "passthrough"\ntarget = "other"')
    team.upstream.play(Script.json({"id": "modr-1", "model": "other-1", "results": []}))
    assert sdk(gateway).moderations.create(input="Hi").model == "other-1"


@pytest.mark.parametrize("path", ["/v1/embeddings", "/embeddings", "/v1/rerank", "/chat/completions"])
def test_what_names_no_route_still_goes_to_the_fallback_client(serve, team, path):
    gateway = serve(key("root", "admin = true"), top='fallback_client = "chat"\ndefault_route = "other"')
    team.upstream.responder = lambda seen: Script.json({"relayed": True})
    assert post(gateway, "elsewhere", path=path).status_code == 403
    for method, content in [("POST", b'{"model": "elsewhere"}'), ("POST", b"not JSON"), ("GET", b"")]:
        headers = gateway.shown("root") | {"content-type": "application/json"}
        assert gateway.http.request(method, path, content=content, headers=headers).json() == {"relayed": True}
        seen = team.upstream.seen[-1]
        assert (seen.path, seen.raw, seen.headers.get("authorization")) == (path, content, None)
    team.upstream.responder = provide
    assert post(gateway).status_code == 200


def test_the_manuals_example_has_a_listed_price(team):
    config, code = (blocks("vectors.md", language)[0] for language in ("toml", "python"))
    config = config.replace("https://api.openai.com", team.upstream.url)
    config = (
        config.replace("api_key_env", 'profile = "openai"\napi_key_env') + f'[ledger]\npath = "{team.folder}/ledger"'
    )
    team.upstream.responder = provide
    with closing(Gateway(os.environ["GATEWAY"], config, env={"OPENAI_API_KEY": "k"})) as gateway:
        names = {}
        exec(code.replace("http://127.0.0.1:4000", gateway.url), names)
        assert spent(team, 1) == pytest.approx(2 * TOKENS_EACH * 0.02e-6)
    assert len(names["reply"].data) == 2
