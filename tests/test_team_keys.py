"""Keys: who gets in, to what, and whose state they reach."""

import os
import shlex
import signal
import subprocess

import anthropic
import openai
import pytest

from harness import RESPONSES, Script, Turn, ask, buffered, eventually, sse, sse_events
from team import SELECTED, budget, every_format, key, secret, switchyard, tool_turns

TWO = key("ann") + key("bob")


@every_format
def test_a_key_works_in_any_of_three_headers_and_goes_no_further(team, fmt):
    gateway = team.start('[keys.ann]\nkey_env = "ANN"\n', env={"ANN": f" {secret('ann')}\r\n"})
    for name, value in [("authorization", "bearer "), ("x-api-key", ""), ("x-switchyard-key", "")]:
        reply = gateway.post(fmt, ask(fmt, fmt, model="weak"), {name: value + secret("ann")})
        assert reply.status_code == 200, name
    gateway.stop()
    assert secret("ann") not in repr(team.upstream.seen) + gateway.log
    assert 'key="ann"' in gateway.log


def test_the_sdks_understand_each_refusal_and_no_provider_is_called(team):
    gateway = team.start(key("ann", 'routes = ["weak"]') + key("bob", budget(0)))
    hello = {"model": "big-1", "max_tokens": 10, "messages": [{"role": "user", "content": "Hi" * 4_000_000}]}
    for sdk, create in [
        (openai, lambda who: openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=secret(who)).chat.completions.create),
        (anthropic, lambda who: anthropic.Anthropic(base_url=gateway.url, api_key=secret(who)).messages.create),
    ]:
        refusals = {"eve": sdk.AuthenticationError, "ann": sdk.PermissionDeniedError, "bob": sdk.RateLimitError}
        for who, refusal in refusals.items():
            with pytest.raises(refusal) as refused:
                create(who)(**hello)
            assert refused.value.request.headers["x-stainless-retry-count"] == "0"
            assert (refused.value.response.json().get("type") == "error") == (sdk is anthropic)
    assert team.upstream.seen == []


def test_a_key_sees_and_reaches_only_its_routes(team):
    gateway = team.start(key("ann", 'routes = ["weak"]'), top='default_route = "strong"')
    assert "strong" not in gateway.get("ann", "/v1/models").text
    assert [gateway.get("ann", f"/v1/models/{id}").status_code for id in ("weak", "strong")] == [200, 403]
    assert [gateway.ask("ann", model).status_code for model in ("big-1", "other", None)] == [403] * 3
    question = {"input_format": RESPONSES, "request": {"model": "strong", "input": "Hi"}}
    for path, body in [
        ("decision", question),
        *((f"responses/{name}", question["request"]) for name in ("compact", "input_tokens")),
    ]:
        assert gateway.http.post(f"/v1/{path}", json=body, headers=gateway.shown("ann")).status_code == 403
    assert team.upstream.seen == []


def test_a_route_that_forwards_credentials_takes_the_key_in_its_own_header_only(team):
    gateway = team.start(TWO)
    assert gateway.ask("ann", "own").status_code == 401
    ours = {"x-switchyard-key": secret("ann"), "x-api-key": secret("bob")}
    assert gateway.ask("at-provider", "own", headers=ours).status_code == 200
    [seen] = team.upstream.seen
    assert [value for value in seen.headers.values() if "sk-team" in value] == [f"Bearer {secret('at-provider')}"]


@pytest.mark.parametrize(("client", "status"), [("chat", 403), ("forward", 200)])
def test_a_relayed_path_needs_an_admin_or_the_callers_own_credentials(team, client, status):
    gateway = team.start(key("ann") + key("root", "admin = true"), top=f'fallback_client = "{client}"')
    replies = [
        gateway.http.get("/v1/files", headers={"x-switchyard-key": secret(who)}) for who in ("eve", "ann", "root")
    ]
    assert [reply.status_code for reply in replies] == [401, status, 200]
    assert "sk-team" not in repr(team.upstream.seen)


def test_a_new_key_is_added_and_revoked_by_saving_the_config(team):
    gateway = team.start("")
    made = switchyard("keys", "new", 'Zoë "Z" O\'Neil', "--admin")
    [token] = [word for word in made.stderr.split() if word.startswith("sk-sy-")]
    assert token not in made.stdout

    def statuses():
        return [gateway.http.get("/v1/stats", headers={"x-api-key": it}).status_code for it in (token, "other")]

    gateway.config_path.write_text(team.config(made.stdout))
    eventually(lambda: statuses() == [200, 401])
    # Revoking the last key does not open the gateway.
    gateway.config_path.write_text(team.config(""))
    eventually(lambda: statuses() == [401, 401])


def test_listening_beyond_loopback_warns_unless_there_are_keys(team):
    for keys, is_warned in [("", True), (TWO, False)]:
        (team.folder / "open.toml").write_text(team.config(keys))
        words = [*shlex.split(os.environ["GATEWAY"]), "--config", "open.toml", "--host", "0.0.0.0", "--port", "0"]
        env = {"UPSTREAM_KEY": "k", "HOME": str(team.folder)}
        with subprocess.Popen(words, cwd=team.folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
            assert b"listening" in run.stdout.readline()
            run.terminate()
            assert (b"asks for no key" in run.communicate()[1]) == is_warned


def test_ready_fails_while_a_stopping_replica_still_serves(team):
    gateway = team.start(TWO, args=("--drain-delay", "10m"))
    assert gateway.http.get("/ready").json() == {"status": "ready", "store": "up"}
    gateway.process.send_signal(signal.SIGTERM)
    eventually(lambda: gateway.http.get("/ready").status_code == 503)
    assert [gateway.http.get("/health").status_code, gateway.ask("ann").status_code] == [200, 200]
    gateway.stop()


UNPRICED = '[targets.x]\nid = "x"\nllm_client = "chat"\n[routes.x]\nid = "x"\ntype = "passthrough"\ntarget = "x"\n'


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("[keys.ann]", "either `key_env` or `key_sha256`"),
        ('[keys.ann]\nkey_sha256 = "hunter2"', "64 hexadecimal digits"),
        ('[keys.ann]\nkey_env = "hunter2"', "not the key itself"),
        ('[keys.ann]\nkey_env = "BLANK"', "is empty"),
        ('[keys.ann]\nkey = "hunter2"', "there is no key `key`"),
        (key("ann") + key("ann").replace("keys.ann", "keys.bob"), "are the same key"),
        (key("ann", 'routes = ["week"]'), "did you mean `weak`?"),
        (key("ann", "requests_per_minute = 0"), "above 0"),
        (key("ann", "budget_usd = 5"), "both `budget_usd` and `budget_period`"),
        (key("ann", budget(5)) + "\n[ledger]\nretention_days = 29", "for 30 days or more"),
        (key("ann", budget(-1)), "must be from 0"),
        (key("ann", budget("nan")), "must be from 0"),
        (UNPRICED + key("ann", budget(5)), "target `x` has no price"),
        (UNPRICED + "low_budget = { below = 0.2 }", "no efficient target"),
        ("low_budget = { below = 20 }", "from 0 to 1"),
        ('low_budget = { below = 0.2, target = "judge" }', "no target in this route named `judge`"),
        ('[store]\nurl = "http://:hunter2@cache"', "redis://HOST:PORT"),
        ('[store]\nurl = "redis://:hunter2@cache"\ntimeout = 5', "did you mean `timeout_ms`?"),
        ("[store]", "either `url` or `url_env`"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_shown(team, more, said):
    (team.folder / "routes.toml").write_text(team.config(more))
    checked = switchyard("check", str(team.folder / "routes.toml"))
    assert checked.returncode == 1 and said in checked.stderr, checked.stderr
    assert "hunter2" not in checked.stderr


def test_a_session_id_does_not_steer_another_keys_conversation(team):
    gateway = team.start(TWO)
    session = {"x-switchyard-session-id": "same"}

    def called(who, **headers):
        team.upstream.seen.clear()
        assert gateway.ask(who, "escalating", headers=session | headers).headers[SELECTED] == "strong"
        return [seen.body["model"] for seen in team.upstream.seen]

    assert called("ann") == ["weak", "judge", "strong"]
    assert called("bob", **{"x-switchyard-session-final": "true"}) == ["weak", "judge", "strong"]
    assert called("ann") == ["strong"]


def test_a_remembered_signature_goes_back_only_for_its_key(team):
    gateway = team.start(TWO)
    tool_turns(gateway, "ann", continued=False)
    for who, is_restored in [("bob", False), ("ann", True)]:
        tool_turns(gateway, who, continued=True)
        assert (Turn.signature in team.last_sent()) == is_restored


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", ["weak", "storing"], ids=["kept-here", "kept-by-the-provider"])
def test_a_stored_response_is_its_keys_alone(team, model, stream):
    gateway = team.start(TWO)
    reply = gateway.ask("ann", model, RESPONSES, "A secret plan", stream=stream)
    made = sse_events(reply.content)[-1]["response"] if stream else reply.json()
    item = {"type": "item_reference", "id": made["output"][0]["id"]}
    for reference in [{"previous_response_id": made["id"]}, {"input": [item, {"role": "user", "content": "And?"}]}]:
        team.upstream.seen.clear()
        assert gateway.ask("bob", model, RESPONSES, **reference).status_code == 400
        for path in ["compact", "input_tokens"]:
            body = {"model": model, "input": "Hi"} | reference
            gateway.http.post(f"/v1/responses/{path}", json=body, headers=gateway.shown("bob"))
        assert team.upstream.seen == []
        assert gateway.ask("ann", model, RESPONSES, **reference).status_code == 200


def test_so_are_stored_reasoning_and_a_conversation(team):
    gateway = team.start(TWO)
    team.upstream.play(Script.json(buffered(RESPONSES, Turn(text="Hi", reasoning="Hm"))))
    assert gateway.ask("ann", "storing", RESPONSES, conversation="conv_1").status_code == 200

    def statuses(**fields):
        return [gateway.ask(who, "storing", RESPONSES, **fields).status_code for who in ("bob", "ann")]

    assert statuses(conversation="conv_1") == [400, 200]
    assert statuses(input=[{"type": "reasoning", "id": "rs_1", "summary": []}]) == [400, 200]
    assert statuses(input=[{"type": "reasoning", "id": "rs_never_stored", "summary": []}]) == [200, 200]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", ["image_generation_call", "web_search_call", "code_interpreter_call"])
def test_so_is_the_call_of_a_providers_own_tool(team, kind, stream):
    gateway = team.start(TWO)
    call = {"type": kind, "id": "call_1", "status": "completed", "result": "Private"}
    response = {"id": "resp_1", "object": "response", "status": "completed", "output": [call]}
    frames = [
        {"type": "response.created", "response": response | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": call},
        {"type": "response.output_item.done", "output_index": 0, "item": call},
        {"type": "response.completed", "response": response},
    ]
    team.upstream.play(Script.stream(sse(RESPONSES, frames)) if stream else Script.json(response))
    assert "Private" in gateway.ask("ann", "storing", RESPONSES, stream=stream).text

    def statuses(item):
        items = [item, {"role": "user", "content": "Once more."}]
        return [gateway.ask(who, "storing", RESPONSES, input=items).status_code for who in ("bob", "ann")]

    for item in [{"type": kind}, {"type": "item_reference"}, call | {"result": "Made up"}]:
        assert statuses(item | {"id": "call_1"}) == [400, 200], item
    assert statuses(call | {"id": "never_stored"}) == [200, 200]


def test_an_online_check_names_a_store_that_is_down(team):
    redis = team.redis()
    config = team.folder / "routes.toml"
    config.write_text("schema_version = 1\nroutes.main = { id = 'main', type = 'noop' }\n" + redis.table())
    assert switchyard("check", "--online", str(config)).returncode == 0
    redis.kill()
    checked = switchyard("check", "--online", str(config))
    assert checked.returncode == 1 and "the `[store]` cannot be used" in checked.stderr


def test_a_key_in_the_query_is_not_relayed(team):
    gateway = team.start(key("root", "admin = true"), top='fallback_client = "chat"')
    team.upstream.responder = lambda seen: Script.json({})
    in_query, in_header = {"key": secret("root")}, gateway.shown("root")
    for path, headers in [("/models/other:generateContent", {}), ("/v1beta/files", in_header)]:
        for more, sent in [({}, path), ({"alt": "a b", "n": "1"}, f"{path}?alt=a+b&n=1")]:
            reply = gateway.http.post(path, params=in_query | more, headers=headers, json={"contents": []})
            assert reply.status_code == 200, reply.text
            assert team.upstream.seen[-1].path == sent


@pytest.mark.parametrize("client", ["chat", "forwarding"])
def test_only_a_forwarding_client_is_relayed_a_providers_key_and_none_the_gateways(team, client):
    forwarding = f'[llm_clients.forwarding]\nformat = "openai_chat"\nbase_url = "{team.upstream.url}/v1"\n'
    gateway = team.start(
        key("root", "admin = true") + forwarding + "forward_auth = true\n", top=f'fallback_client = "{client}"'
    )
    team.upstream.responder = lambda seen: Script.json({})
    headers = {"x-switchyard-key": secret("root"), "x-goog-api-key": secret("root")}
    reply = gateway.http.get("/v1beta/files?key=the-callers-own&pageToken=2", headers=headers)
    assert reply.status_code == 200, reply.text
    query = "key=the-callers-own&pageToken=2" if client == "forwarding" else "pageToken=2"
    assert team.upstream.seen[-1].path == f"/v1beta/files?{query}"
    assert secret("root") not in repr(team.upstream.seen)
