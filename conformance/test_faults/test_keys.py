"""Keys reach their provider and nobody else."""

import time
from contextlib import closing

import pytest

from harness import CHAT, MESSAGES, PATHS, RESPONSES, Gateway, Script, Upstream, ask, passthrough_config

from .callers import assert_answered
from .cases import every_format, every_pair
from .providers import error_frames, good, halves, refusal

KEY, CALLER_KEY = Gateway.UPSTREAM_KEY, "sk-test-caller-9876543210"


def login(fmt: str, key: str) -> dict[str, str]:
    return {"x-api-key": key} if fmt == MESSAGES else {"authorization": f"Bearer {key}"}


def forwarding(url: str) -> str:
    return passthrough_config(url).replace('api_key_env = "UPSTREAM_KEY"', "forward_auth = true")


def echoes(fmt: str, key: str) -> dict[str, Script]:
    message = f"Incorrect API key provided: {key}"
    return {
        "401": refusal(fmt, 401, message),
        "plain-500": Script([message.encode()], 500, {"content-type": "text/plain"}),
        "header": refusal(fmt, 429, headers={"x-request-id": key, "request-id": key, "www-authenticate": key}),
        "first-event": Script.stream(error_frames(fmt, message)),
        "later-event": Script.stream([*halves(fmt)[0], *error_frames(fmt, message)]),
    }


@pytest.mark.parametrize("whose", ["configured", "forwarded"])
@pytest.mark.parametrize(("caller", "origin"), [(CHAT, RESPONSES), (MESSAGES, MESSAGES)])
def test_a_key_the_provider_echoes_stays_out_of_replies_and_logs(start, upstream, tmp_path, caller, origin, whose):
    config, key = (
        (passthrough_config(upstream.url), KEY) if whose == "configured" else (forwarding(upstream.url), CALLER_KEY)
    )
    gateway = start(config, ("--routing-log-file", str(tmp_path / "routing.jsonl")), {"RUST_LOG": "debug"})
    places = {}
    for name, script in echoes(origin, key).items():
        upstream.play(script)
        response = gateway.post(caller, ask(caller, origin, stream=True), login(caller, CALLER_KEY))
        assert key in str(upstream.seen[-1].headers)
        if whose == "configured":  # a caller may see its own key
            places[name] = response.text + str(response.headers.raw)
    places |= {path: gateway.http.get(path).text for path in ("/v1/stats", "/metrics", "/v1/models")}
    time.sleep(0.3)
    places |= {"log": gateway.log} | {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert [name for name, text in places.items() if key in text] == []


@every_pair
def test_the_callers_own_credentials_stay_with_the_gateway(gateway, upstream, caller, origin):
    upstream.play(good(origin))
    private = (
        login(CHAT, CALLER_KEY) | login(MESSAGES, CALLER_KEY) | {"api-key": CALLER_KEY, "cookie": f"id={CALLER_KEY}"}
    )
    gateway.post(caller, ask(caller, origin), private)
    (seen,) = upstream.seen
    assert login(origin, KEY).items() <= seen.headers.items()
    assert CALLER_KEY not in str(seen.headers)


@every_format
def test_forward_auth_sends_the_callers_key(start, upstream, fmt):
    upstream.play(good(fmt))
    assert_answered(fmt, start(forwarding(upstream.url)).post(fmt, ask(fmt, fmt), login(fmt, CALLER_KEY)))
    assert login(fmt, CALLER_KEY).items() <= upstream.seen[0].headers.items()


@pytest.mark.parametrize("whose", ["configured", "forwarded"])
@pytest.mark.parametrize("fmt", [CHAT, MESSAGES])
def test_a_redirect_carries_no_key_to_another_server(start, upstream, fmt, whose):
    gateway = start(passthrough_config(upstream.url) if whose == "configured" else forwarding(upstream.url))
    with closing(Upstream()) as elsewhere:
        elsewhere.play(good(fmt))
        upstream.play(Script([], 307, {"location": elsewhere.url + PATHS[fmt]}))
        response = gateway.post(fmt, ask(fmt, fmt), login(fmt, CALLER_KEY))
    assert "sk-test-" in str(upstream.seen[0].headers)
    assert "sk-test-" not in str([seen.headers for seen in elsewhere.seen])
    assert "location" not in response.headers, "the caller's SDK would follow it with its own key"
