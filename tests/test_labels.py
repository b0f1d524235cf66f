"""A key or a team that requires labels. Nothing of its requests may reach a place that lacks them."""

import json
import os
from contextlib import ExitStack

import pytest

from harness import CHAT, MESSAGES, RESPONSES, Script, Turn, Upstream, answer, ask
from pages import blocks
from team import FORMAT_AT, USAGE, Replica, key, switchyard

CONFIG = """
schema_version = 1
fallback_client = "us"

[llm_clients]
eu = {{ format = "openai_chat", base_url = "{eu}/v1", max_retries = 0, labels = ["eu"], breaker.failures = 999 }}
us = {{ format = "openai_chat", base_url = "{us}/v1", max_retries = 0 }}
eu_messages = {{ format = "anthropic_messages", base_url = "{eu}", labels = ["eu"] }}
us_messages = {{ format = "anthropic_messages", base_url = "{us}" }}
eu_responses = {{ format = "openai_responses", base_url = "{eu}/v1", labels = ["eu"] }}
us_responses = {{ format = "openai_responses", base_url = "{us}/v1" }}

[targets]
near = {{ id = "near", llm_client = "eu", price = {{ input = 1, output = 1 }} }}
private = {{ id = "private", llm_client = "eu", labels = ["hipaa"], price = {{ input = 1, output = 1 }} }}
far = {{ id = "far", llm_client = "us", price = {{ input = 0, output = 0 }} }}
both = {{ id = "both", deployments = [{{ llm_client = "us", weight = 99 }}, {{ llm_client = "eu" }}] }}
any = {{ id = "*", deployments = [{{ llm_client = "us", weight = 99 }}, {{ llm_client = "eu" }}] }}
near_messages = {{ id = "near", llm_client = "eu_messages" }}
far_messages = {{ id = "far", llm_client = "us_messages" }}
near_responses = {{ id = "near", llm_client = "eu_responses" }}
far_responses = {{ id = "far", llm_client = "us_responses" }}

[teams.europe]
required_labels = ["eu"]

[routes.open]
id = "open"
type = "passthrough"
target = "near"
"""
TIERS = 'capable_target = "private"\nefficient_target = "near"\n'
ROUTES = {
    "chain": 'type = "passthrough"\ntarget = "far"\nfallbacks = ["near", "private"]\ndirect.far = ["only-far"]',
    "backed": 'type = "passthrough"\ntarget = "near"\nfallbacks = ["far"]',
    "deployed": 'type = "passthrough"\ntarget = "both"',
    "any/*": 'type = "passthrough"\ntarget = "any"',
    "messages": 'type = "passthrough"\ntarget = "far_messages"\nfallbacks = ["near_messages"]',
    "responses": 'type = "passthrough"\ntarget = "far_responses"\nfallbacks = ["near_responses"]',
    "judged": f'type = "stage_router"\n{TIERS}picker = "efficient_first"\nconfidence_threshold = 0.5\n'
    'classifier = { target = "far", base_threshold = 0.5 }',
    "judged-near": f'type = "stage_router"\n{TIERS}picker = "efficient_first"\nconfidence_threshold = 0.5\n'
    'classifier = { target = "both", base_threshold = 0.5 }',
    "checked-far": 'type = "checked"\ntargets = ["near", "private"]\ncheck.url = "US/check"',
    "checked-near": 'type = "checked"\ntargets = ["far", "near", "private"]\n'
    'check = { url = "EU/check", labels = ["eu"] }',
    "held": f'type = "auto"\n{TIERS}holdout = {{ share = 1, target = "far" }}',
    "thrifty": 'type = "passthrough"\ntarget = "near"\nfallbacks = ["far"]\nlow_budget = { below = 1, target = "far" }',
    "conditional": 'type = "passthrough"\ntarget = "near"\nwhen = [{ user_says = "secret", target = "far" }]',
    "strict": 'type = "passthrough"\ntarget = "near"\neligibility.require_explicit_requirements = true',
}
KEYS = {
    "ann": 'team = "europe"',
    "doctor": 'team = "europe"\nrequired_labels = ["hipaa"]',
    "admin": 'admin = true\nrequired_labels = ["eu"]',
    "poor": 'team = "europe"\nroutes = ["thrifty"]\nbudget_usd = 1\nbudget_period = "month"',
    "none": "required_labels = []",
    "free": "admin = true",
}


def respond(seen):
    if seen.path in FORMAT_AT:
        return answer(FORMAT_AT[seen.path], Turn(text=f"from {seen.body['model']}", **USAGE), stream=False)
    vectors = [{"object": "embedding", "index": 0, "embedding": [1.0]}]
    kind = "response.compaction" if seen.path.endswith("compact") else "list"
    return Script.json({"pass": True, "input_tokens": 7, "object": kind, "output": [], "data": vectors, "usage": USAGE})


class Regions:
    def __init__(self, stack):
        self.eu, self.us = Upstream(), Upstream()
        self.config = CONFIG.format(eu=self.eu.url, us=self.us.url)
        for name, keys in ROUTES.items():
            keys = keys.replace("EU/", f"{self.eu.url}/").replace("US/", f"{self.us.url}/")
            table = "" if "eligibility" in keys else "eligibility = {}"
            self.config += f'[routes."{name}"]\nid = "{name}"\n{keys}\n{table}\n'
        self.config += "".join(key(name, more) for name, more in KEYS.items())
        self.gateway = Replica(os.environ["GATEWAY"], self.config)
        for part in (self.eu, self.us, self.gateway):
            stack.callback(part.close)

    def post(self, who, path, body):
        return self.gateway.http.post(path, json=body, headers=self.gateway.shown(who))


@pytest.fixture(scope="module")
def started():
    with ExitStack() as stack:
        yield Regions(stack)


@pytest.fixture
def regions(started):
    """Each test also shows that nothing has gone to the US, unless it clears what that has seen."""
    for upstream in (started.eu, started.us):
        upstream.reset()
        upstream.responder = respond
    yield started
    assert [seen.path for seen in started.us.seen] == []


def text(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"][0]["message"]["content"]


def refusal(reply):
    assert (reply.status_code, reply.headers.get("x-switchyard-refusal")) == (403, "labels"), reply.text
    return reply.json()["error"]["message"]


def test_a_key_adds_to_its_teams_labels_and_others_go_anywhere(regions):
    answers = [text(regions.gateway.ask(who, "chain")) for who in ("ann", "doctor", "none", "free")]
    assert answers == ["from near", "from private", "from far", "from far"]
    regions.us.seen.clear()


@pytest.mark.parametrize("model", ["backed", "deployed", "any/model"])
def test_an_outage_does_not_move_a_request_abroad(regions, model):
    regions.eu.responder = lambda _: Script.json({"error": {"message": "down"}}, 503)
    assert regions.gateway.ask("ann", model).status_code == 503


@pytest.mark.parametrize("model", ["deployed", "any/both"])
def test_only_deployments_with_the_labels_are_used(regions, model):
    for number in range(10):
        assert text(regions.gateway.ask("ann", model, text=f"Question {number}")) == "from both"


def test_a_decision_names_only_what_qualifies(regions):
    for model, expected in (("deployed", "both"), ("backed", "near")):
        question = {"input_format": CHAT, "request": ask(CHAT, CHAT, "Hello", model=model)}
        decided = regions.post("ann", "/v1/decision", question).json()
        assert (decided["selected"]["target"], decided["fallbacks"]) == (expected, [])
        assert decided["selected"]["llm_client"]["base_url"].startswith(regions.eu.url)


def test_a_judge_or_a_check_without_the_labels_stops_the_request_before_any_call(regions):
    assert "`classifier.target`, `far`" in refusal(regions.gateway.ask("ann", "judged"))
    assert "`check`" in refusal(regions.gateway.ask("ann", "checked-far"))
    assert regions.eu.seen == []


def test_a_direct_route_and_a_condition_are_refused_with_the_same_cause(regions):
    assert "none of the route's targets" in refusal(regions.gateway.ask("ann", "only-far"))
    assert "`far`" in refusal(regions.gateway.ask("ann", "conditional", text="A secret"))
    assert regions.eu.seen == []
    assert text(regions.gateway.ask("ann", "conditional")) == "from near"


def test_a_key_is_offered_only_the_routes_that_serve_it(regions):
    def hidden(who):
        listed = {model["id"] for model in regions.gateway.get(who, "/v1/models").json()["data"]}
        return {"open", "chain", "only-far", "judged", "judged-near", "checked-far", "conditional", "strict"} - listed

    assert hidden("ann") == {"open", "only-far", "judged", "checked-far"}
    assert hidden("free") == {"strict"}


def test_a_judge_and_a_check_with_the_labels_are_used(regions):
    assert text(regions.gateway.ask("ann", "judged-near")) == "from near"
    assert text(regions.gateway.ask("ann", "checked-near")) == "from near"
    assert [seen.body.get("model") for seen in regions.eu.seen[:2]] == ["both", "near"]
    assert regions.eu.seen[-1].path == "/check"


def test_neither_a_holdout_nor_a_low_budget_moves_a_request_abroad(regions):
    assert text(regions.gateway.ask("ann", "held")) == "from near"
    assert text(regions.gateway.ask("poor", "thrifty")) == "from near"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages/count_tokens", ask(MESSAGES, MESSAGES, "Hello", model="messages")),
        ("/v1/responses/input_tokens", {"model": "responses", "input": "Hello"}),
        ("/v1/responses/compact", {"model": "responses", "input": "Hello"}),
        ("/v1/responses/compact", {"model": "chain", "input": "Hello"}),
        ("/v1/embeddings", {"model": "deployed", "input": "Hello"}),
    ],
)
def test_counts_compactions_and_embeddings_stay_too(regions, path, body):
    reply = regions.post("ann", path, body)
    assert reply.status_code == 200, reply.text
    assert len(regions.eu.seen) == 1


def test_the_fallback_client_needs_the_labels_too(regions):
    assert "`fallback_client`" in refusal(regions.post("admin", "/v1/audio/speech", {"input": "Hello"}))
    assert regions.post("admin", "/v1/embeddings", {"model": "no-route", "input": "Hello"}).status_code == 403
    assert regions.post("free", "/v1/audio/speech", {"input": "Hello"}).status_code == 200
    regions.us.seen.clear()


def test_a_route_takes_labels_only_with_eligibility_and_may_insist_on_them(regions):
    assert "`eligibility = {}`" in refusal(regions.gateway.ask("ann", "open"))
    assert "an empty list is enough" in refusal(regions.gateway.ask("free", "strict"))
    assert text(regions.gateway.ask("none", "strict")) == "from near"


def test_a_caller_cannot_set_or_clear_labels(regions):
    headers = {"x-switchyard-required-labels": "", "required_labels": ""}
    assert text(regions.gateway.ask("ann", "chain", headers=headers, metadata={"required_labels": ""})) == "from near"


def test_turns_that_the_gateway_holds_go_on_and_those_of_a_provider_do_not(regions):
    for model, status in (("chain", 200), ("responses", 400)):
        first = regions.gateway.ask("ann", model, RESPONSES).json()
        second = regions.gateway.ask("ann", model, RESPONSES, previous_response_id=first["id"])
        assert second.status_code == status, second.text
    assert "send the whole conversation" in second.text


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("breaker.failures = 999", "forward_auth = true", "cannot forward callers' keys"),
        ('labels = ["hipaa"]', 'labels = [""]', "`labels` must hold labels of 1 to 128 bytes"),
        ('required_labels = ["eu"]', f"required_labels = {json.dumps(['a'] * 65)}", "at most 64"),
    ],
)
def test_mistakes(started, tmp_path, old, new, words):
    (tmp_path / "a.toml").write_text(started.config.replace(old, new, 1))
    assert words in switchyard("check", tmp_path / "a.toml").stderr


def test_the_manuals_recipe(tmp_path):
    (tmp_path / "a.toml").write_text(blocks("labels.md", "toml")[0])
    (tmp_path / "request.json").write_text('{"model": "chat", "messages": [{"role": "user", "content": "Hi"}]}')

    def explained(*flags):
        return switchyard("explain", "--config", tmp_path / "a.toml", tmp_path / "request.json", *flags)

    assert "model      american" in explained().stdout
    assert "none of the route's targets" in explained("--required-labels", "mars").stderr
