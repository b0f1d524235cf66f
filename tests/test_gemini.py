"""Gemini's format with the rest of the gateway: the manual's page, the commands, fallbacks and keys."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from harness import (
    CHAT,
    MESSAGES,
    NO_METADATA_SERVICE,
    Gateway,
    Script,
    Turn,
    Upstream,
    ask,
    eventually,
    passthrough_config,
    read,
)
from pages import blocks
from test_clouds import gemini
from test_clouds.calls import FULL, Conversation, says, tools


@pytest.fixture
def upstream():
    with closing(Upstream()) as server:
        yield server


@pytest.fixture
def start():
    with ExitStack() as started:
        yield lambda config: started.enter_context(closing(Gateway(os.environ["GATEWAY"], config)))


def example(language):
    return blocks("gemini.md", language)[0]


def manuals_config(url):
    config = example("toml").replace("https://generativelanguage.googleapis.com", url)
    return config.replace("GEMINI_API_KEY", "UPSTREAM_KEY")


def test_the_manuals_program_is_answered_through_the_manuals_config(start, upstream):
    gateway = start(manuals_config(upstream.url))
    upstream.responder = says(Turn(text="Hi there"))
    program = example("python").replace("http://127.0.0.1:4000", gateway.url)
    assert subprocess.check_output([sys.executable, "-c", program], env={}, text=True) == "Hi there\n"
    (sent,) = upstream.seen
    assert sent.path == "/v1beta/models/gemini-3.8-flash:generateContent"
    assert gemini.accepted(sent.raw).safety_settings[0].threshold == "BLOCK_ONLY_HIGH"


@pytest.mark.parametrize("is_answered", [True, False])
def test_a_malformed_call_is_asked_for_again_and_every_attempt_is_billed(start, upstream, is_answered):
    price = "[targets.flash]\nprice = { input = 1000, output = 2000 }"
    gateway = start(manuals_config(upstream.url).replace("[targets.flash]", price))
    counts = {"usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10}}
    malformed = gemini.chunk([], "MALFORMED_FUNCTION_CALL")
    replies = [malformed, gemini.chunk([{"text": "ok"}], "STOP")] if is_answered else [malformed] * 3
    upstream.play(*(Script.json(reply | counts) for reply in replies))
    reply = gateway.post(CHAT, ask(CHAT, CHAT) | {"model": "flash"})
    assert (read(CHAT, reply.content).text == "ok") if is_answered else (reply.status_code == 502)
    eventually(lambda: gateway.http.get("/v1/stats").json()["total_requests"])
    stats, attempts = gateway.http.get("/v1/stats").json(), len(replies)
    assert stats["total_cost_usd"] == pytest.approx(0.12 * attempts)
    assert (stats["total_tokens"]["prompt"], stats["total_tokens"]["completion"]) == (100 * attempts, 10 * attempts)


@pytest.mark.parametrize("words", ["Corrupted thought signature.", "Thought signature is not valid."])
def test_a_signature_that_gemini_rejects_gives_way_to_the_placeholder(start, upstream, words):
    talk = Conversation(start(manuals_config(upstream.url)), MESSAGES, MESSAGES, model="flash", tools=tools(MESSAGES))
    upstream.responder = says(FULL)
    talk.results(*((id, "done") for id, *_ in talk.turn().calls))
    refusal = Script.json({"error": {"code": 400, "message": words, "status": "INVALID_ARGUMENT"}}, 400)
    upstream.responder = lambda seen: refusal if FULL.signature.encode() in seen.raw else says(Turn(text="ok"))(seen)
    assert talk.turn().text == "ok"
    gemini.accepted(upstream.seen[-1].raw)


def test_claude_codes_prompt_is_counted_by_gemini(start, upstream):
    gateway = start(manuals_config(upstream.url))
    upstream.play(Script.json({"totalTokens": 1234}))
    body = {"model": "flash", "system": "Be brief.", "messages": [{"role": "user", "content": "Hi"}]}
    assert gateway.http.post("/v1/messages/count_tokens", json=body).json() == {"input_tokens": 1234}
    assert upstream.seen[0].path == "/v1beta/models/gemini-3.8-flash:countTokens"


def test_zeros_in_a_last_chunk_do_not_replace_the_counts(start, upstream):
    gateway = start(manuals_config(upstream.url))
    last = gemini.chunk([], "STOP") | {"usageMetadata": {"promptTokenCount": 0, "totalTokenCount": 0}}
    upstream.play(Script.stream(gemini.sse([gemini.chunk([{"text": "ok"}]), last])))
    reply = read(CHAT, gateway.post(CHAT, ask(CHAT, CHAT, stream=True, model="flash")).content, stream=True)
    assert (reply.input_tokens, reply.cached_tokens, reply.output_tokens) == (100, 40, 7)


@pytest.fixture
def translated(start, upstream):
    """`translated(fmt, **members)` gives the body that a provider of `fmt` gets for a Gemini request."""
    gateway, upstream.responder = start(passthrough_config(upstream.url)), says(Turn(text="ok"))

    def send(fmt, **members):
        response = gemini.post(gateway, f"to-{fmt}", "generateContent", gemini.HELLO | members)
        assert response.status_code == 200, response.text
        return upstream.seen[-1].body

    return send


def test_a_role_is_read_in_any_case(translated):
    roles = ["USER", "MODEL", "User", "assistant", "function", "Model", "user"]
    body = translated(CHAT, contents=[{"role": role, "parts": [{"text": role}]} for role in roles])
    assert [message["role"] for message in body["messages"]] == ["user", "assistant"] * 3 + ["user"]


def test_an_output_schema_needs_no_media_type(translated):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    for name in ("responseJsonSchema", "responseSchema"):
        body = translated(CHAT, generationConfig={name: schema})
        assert body["response_format"]["json_schema"]["schema"]["properties"].keys() == {"city"}


@pytest.mark.parametrize(
    "inner", [{"type": "array", "items": {"$ref": "#"}}, {"type": "object", "additionalProperties": {"type": "string"}}]
)
def test_claude_is_asked_for_an_output_schema_that_it_cannot_enforce(translated, inner):
    schema = {"type": "object", "properties": {"inner": inner}}
    body = translated(MESSAGES, generationConfig={"responseMimeType": "application/json", "responseJsonSchema": schema})
    assert "output_config" not in body and json.loads(body["system"][-1]["text"].partition("\n")[2]) == schema


def test_a_key_lists_only_its_own_routes(start, upstream):
    gateway = start(passthrough_config(upstream.url) + f'[keys.a]\nkey_env = "CLIENT_KEY"\nroutes = ["to-{CHAT}"]\n')

    def get(path, **query):
        return gateway.http.get(f"/v1beta/models{path}", params=query)

    assert [it["name"] for it in get("", key=gateway.CLIENT_KEY).json()["models"]] == [f"models/to-{CHAT}"]
    assert gemini.error_of(get(f"/to-{MESSAGES}", key=gateway.CLIENT_KEY))["status"] == "PERMISSION_DENIED"
    assert gemini.error_of(get(""))["status"] == "UNAUTHENTICATED"


def test_translate_and_explain_take_a_gemini_request(tmp_path):
    def run(*arguments):
        line = [shlex.split(os.environ["GATEWAY"])[0], *arguments, "request.json"]
        env = {"HOME": str(tmp_path), "UPSTREAM_KEY": "k"} | NO_METADATA_SERVICE
        return subprocess.check_output(line, cwd=tmp_path, env=env, text=True)

    (tmp_path / "request.json").write_text(json.dumps(gemini.HELLO))
    (tmp_path / "a.toml").write_text(manuals_config("http://127.0.0.1:1"))
    translated = json.loads(run("translate", "--from", "gemini", "--to", CHAT, "--model", "m"))
    assert translated == {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
    assert "gemini-3.8-flash" in run("explain", "--config", "a.toml", "--route", "flash")
