"""A route with a star in its id, which sends on what the star matched."""

import re
from contextlib import ExitStack

import pytest

from harness import CHAT, FORMATS, Script, eventually
from regions import DEPLOYMENT, FOR_GOOD, Regions, error
from team import SELECTED, budget, key, secret

ANY = """
[targets]
any = { id = "*", llm_client = "east" }
claude = { id = "claude-*", llm_client = "west" }
fixed = { id = "fixed", llm_client = "north", price = { input = 1, output = 1 } }
spread.id = "*"
spread.deployments = [
  { llm_client = "east", requests_per_minute = 3 },
  { llm_client = "west", id = "eu.*", priority = 1 },
]

[routes]
any = { id = "openai/*", type = "passthrough", target = "any", aliases = ["oai:*:v1", "gpt-5.4"] }
claude = { id = "openai/sub/*", type = "passthrough", target = "claude" }
exact = { id = "openai/exact", type = "passthrough", target = "fixed" }
old = { id = "old-*", type = "passthrough", target = "fixed" }
spread = { id = "spread/*", type = "passthrough", target = "spread" }
"""


@pytest.fixture
def regions():
    with ExitStack() as stack:
        yield Regions(stack)


@pytest.fixture
def start(regions):
    return lambda more="", top="": regions.serve(top + regions.clients('profile = "openai"\n' + FOR_GOOD) + ANY + more)


def shown(who):
    return {"authorization": f"Bearer {secret(who)}"}


def listed(replica, who):
    return [model["id"] for model in replica.http.get("/v1/models", headers=shown(who)).json()["data"]]


def test_the_provider_is_asked_for_what_the_star_matched(regions, start):
    replica = start(top='default_route = "openai/*"\n')
    for asked, region, sent in [
        ("openai/gpt-5.4-mini", regions.east, "gpt-5.4-mini"),
        ("openai/meta-llama/Llama-3.3-70B:free", regions.east, "meta-llama/Llama-3.3-70B:free"),
        ("oai:o3:v1", regions.east, "o3"),
        ("gpt-5.4", regions.east, "gpt-5.4"),
        ("unrouted", regions.east, "unrouted"),
        ("openai/sub/haiku-4-5", regions.west, "claude-haiku-4-5"),
        ("openai/exact", regions.north, "fixed"),
        ("old-ünï code", regions.north, "fixed"),
    ]:
        for fmt in FORMATS:
            assert replica.ask(model=asked, fmt=fmt).headers[SELECTED] == region.seen[-1].body["model"] == sent
    assert replica.post(CHAT, {"messages": [{"role": "user", "content": "Hello"}]}).status_code == 400


@pytest.mark.parametrize(
    "texts",
    [
        ["", "*", "a*"],
        ["..", ".", "../admin", "a//b", "a/"],
        ["a?b", "a#b", "a%2Fb", "a\\b", "a b", "a\n", "é", "a" * 257],
    ],
    ids=["no name", "dots and slashes", "other characters"],
)
def test_a_text_that_is_no_models_name_reaches_no_provider(regions, start, texts):
    replica = start()
    for text in texts:
        reply = replica.ask(model=f"openai/{text}")
        assert (reply.status_code, "star of `openai/*`" in reply.text) == (400, True), text
    assert regions.calls() == [0, 0, 0]


def test_prices_rules_and_the_ledger_go_by_the_real_name(regions, start):
    replica = start()
    for model in ("gpt-5.4", "gpt-4.1-mini"):
        replica.served_by(model=f"openai/{model}", reasoning_effort="low")
    assert ["reasoning_effort" in seen.body for seen in regions.east.seen] == [True, False]
    eventually(lambda: len(replica.usage("model")) == 2)
    costs = {line["model"]: line["cost_usd"] for line in replica.usage("model")}
    assert costs["gpt-5.4"] > costs["gpt-4.1-mini"] > 0
    assert [line["route"] for line in replica.usage("route")] == ["openai/*"]
    entry = replica.http.get("/v1/models/openai/gpt-4.1-mini").json()
    assert (entry["id"], entry["max_input_tokens"] > 1_000_000) == ("openai/gpt-4.1-mini", True)


def test_keys_are_limited_by_pattern(start):
    keys = key("ann", 'routes = ["openai/gpt-5*-mini", "openai/o3", "old-*"]') + key("bob", 'routes = ["openai/*"]')
    replica = start(keys)
    statuses = {
        "openai/gpt-5.4-mini": [200, 200],
        "oai:gpt-5.4-mini:v1": [200, 200],
        "openai/o3": [200, 200],
        "openai/gpt-5.4": [403, 200],
        "gpt-5.4": [403, 200],
        "openai/exact": [403, 200],
        "old-model": [200, 403],
        "spread/gpt-5.4-mini": [403, 403],
    }
    for model, expected in statuses.items():
        assert [replica.ask(model=model, headers=shown(who)).status_code for who in ("ann", "bob")] == expected, model
    assert listed(replica, "ann") == ["old-*", "openai/gpt-5*-mini", "openai/o3"]
    assert listed(replica, "bob") == ["openai/*", "openai/exact", "openai/sub/*"]
    assert replica.http.get("/v1/models/openai/gpt-5.4", headers=shown("ann")).status_code == 403


@pytest.mark.parametrize("limits", [key("ann", budget(5)), key("ann") + "[budget]\nusd = 5\nperiod = 'day'\n"])
def test_a_model_without_a_price_is_refused_to_a_budget(regions, start, limits):
    replica = start(limits)
    refusal = replica.ask(model="openai/home-made", headers=shown("ann"))
    assert (refusal.status_code, "`home-made` has no price" in refusal.text) == (403, True)
    assert regions.calls() == [0, 0, 0]
    replica.served_by(model="openai/gpt-5.4", headers=shown("ann"))


@pytest.mark.parametrize("status", [400, 403, 404])
def test_an_unknown_model_takes_nothing_from_the_others(regions, start, status):
    replica = start()
    for region in regions.all:
        region.fault = lambda seen: "typo" in seen.body["model"] and error(status)
    assert [replica.ask(model="spread/typo").status_code for _ in range(6)] == [status] * 6
    # The limit counts all names together.
    assert [replica.served_by(model=f"spread/model-{n}") for n in range(4)] == ["east"] * 3 + ["west"]
    assert regions.west.seen[-1].body["model"] == "eu.model-3"


def test_callers_names_do_not_grow_metrics_without_a_bound(regions, start):
    replica = start()
    regions.east.fault = lambda seen: "typo" in seen.body["model"] and error(404)
    for n in range(230):
        replica.ask(model=f"openai/typo-{n}" if n < 10 else f"openai/model-{n}")
    names = set(re.findall(r'model="([^"]*)"', replica.http.get("/metrics").text))
    assert names == {"*", *(f"model-{n}" for n in range(10, 210))}
    assert set(replica.http.get("/v1/stats").json()["models"]) == names
    assert replica.metric("requests_total", model="*") == 20


def test_a_name_stays_one_segment_of_a_providers_path(regions):
    replica = regions.serve(regions.clients(formats=["gemini"] * 3) + ANY)
    regions.east.fault = error(404)
    replica.ask(model="openai/gemini-2.5-flash")
    replica.ask(model="openai/a/b")
    paths = [seen.path for seen in regions.east.seen]
    assert paths == ["/v1/models/gemini-2.5-flash:generateContent", "/v1/models/a%2Fb:generateContent"]


def test_embeddings_go_through_a_wildcard_and_its_deployments(regions, start):
    replica = start()
    vector = {"object": "embedding", "index": 0, "embedding": [0.5]}
    regions.east.fault = error(401)
    regions.west.fault = Script.json({"object": "list", "data": [vector], "usage": {"prompt_tokens": 1}})
    for _ in range(2):
        reply = replica.http.post("/v1/embeddings", json={"model": "spread/vectors", "input": "Hello"})
        assert (reply.json()["data"], reply.headers[DEPLOYMENT]) == ([vector], "west")
    assert (regions.calls(), regions.west.seen[0].body["model"]) == ([1, 2, 0], "eu.vectors")


def test_a_key_for_one_route_does_not_open_a_wildcard_that_its_id_fits(regions, start):
    keys = key("ann", 'routes = ["openai/exact", "openai/sub/h*"]') + key("bob", 'routes = ["openai/*"]')
    replica = start(keys, top='default_route = "openai/*"\n')
    for model in ("exact", "oai:exact:v1", "sub/haiku"):
        assert replica.ask(model=model, headers=shown("ann")).status_code == 403, model
    assert regions.calls() == [0, 0, 0]
    for model, who in [("openai/exact", "ann"), ("openai/sub/haiku", "ann"), ("exact", "bob")]:
        replica.served_by(model=model, headers=shown(who))
    assert regions.calls() == [1, 1, 1]


def test_the_longer_pattern_wins_whether_or_not_its_target_has_a_star(regions, start):
    replica = start('mini = { id = "openai/*-mini", type = "passthrough", target = "fixed" }\n')
    asked = ["openai/o4-mini", "openai/o4", "old-one"]
    assert [replica.ask(model=model).headers[SELECTED] for model in asked] == ["fixed", "o4", "fixed"]


BEFORE_WILDCARDS = """
[targets]
loaded = { id = "*", llm_client = "east" }
odd = { id = "a*b*", llm_client = "east" }
priced = { id = "priced", llm_client = "west", price = { input = 1, output = 1 } }
usual = { id = "usual", llm_client = "north" }

[routes]
local = { id = "local", type = "passthrough", target = "loaded", aliases = ["gpt-5.4*"] }
odd = { id = "odd", type = "passthrough", target = "odd" }
starred = { id = "gpt-5.4-m*", type = "passthrough", target = "usual" }
team = { id = "team*", type = "passthrough", target = "usual" }
dear = { id = "team-dear", type = "passthrough", target = "priced" }
"""


def test_stars_that_were_parts_of_names_serve_as_they_did(regions):
    replica = regions.serve('default_route = "team-dear"\n' + regions.clients() + BEFORE_WILDCARDS)
    served = {"local": "*", "odd": "a*b*", "team*": "usual", "team-x": "priced", "gpt-5.4-mini": "*"}
    assert {model: replica.ask(model=model).headers[SELECTED] for model in served} == served
    assert [seen.body["model"] for seen in regions.east.seen] == ["*", "a*b*", "*"]


def test_a_key_for_a_route_with_a_star_in_its_name_opens_no_other(regions):
    keys = key("ann", 'routes = ["team*"]') + key("bob", 'routes = ["team-dear"]\n' + budget(5))
    replica = regions.serve(regions.clients() + BEFORE_WILDCARDS + keys)
    assert [listed(replica, who) for who in ("ann", "bob")] == [["team*"], ["team-dear"]]
    assert [replica.ask(model=it, headers=shown("ann")).status_code for it in ("team*", "team-dear")] == [200, 403]
