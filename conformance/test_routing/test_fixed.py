"""Routes that read nothing of the conversation: noop, passthrough and random."""

import re
from collections import Counter

from harness import CHAT, MESSAGES, RESPONSES, read

from .conversations import DOWN, TASK
from .deployment import CALLERS, SELECTED, Deployment, every_format
from .routes import PASSTHROUGH

# noop and passthrough


def test_noop_says_ok_and_calls_nobody(deploy):
    main = deploy('type = "noop"')
    for fmt, stream in CALLERS:
        assert read(fmt, main.send(fmt=fmt, stream=stream).content, stream=stream).text == "OK"
        assert main.called == []


def test_passthrough_calls_its_target_and_names_it_in_a_header(deploy):
    main = deploy(PASSTHROUGH)
    for fmt, stream in CALLERS:
        assert main.calls(fmt=fmt, stream=stream) == ["weak"]


def test_a_target_is_not_a_route(deploy):
    main = deploy(PASSTHROUGH)
    assert [main.send(model=name).status_code for name in ("weak", "m/weak")] == [404, 404]


@every_format
def test_a_targets_system_prompt_goes_before_the_callers(deploy, fmt):
    main = deploy(PASSTHROUGH, weak='system_prompt = "HOUSE RULES"')
    own = {
        CHAT: {"messages": [{"role": "system", "content": "OWN RULES"}, {"role": "user", "content": TASK}]},
        RESPONSES: {"instructions": "OWN RULES"},
        MESSAGES: {"system": "OWN RULES"},
    }[fmt]
    main.calls(fmt=fmt, **own)
    assert re.findall("HOUSE RULES|OWN RULES|Fix the", main.shown_to("weak")) == ["HOUSE RULES", "OWN RULES", "Fix the"]


def test_extra_body_fills_gaps_and_reasoning_effort_overrides(deploy):
    main = deploy(
        PASSTHROUGH, weak='extra_body = { service_tier = "flex", temperature = 0.25 }\nreasoning_effort = "high"'
    )
    main.calls(temperature=0.75, reasoning_effort="low")
    assert {"service_tier": "flex", "temperature": 0.75, "reasoning_effort": "high"}.items() <= main.sent_to(
        "weak"
    ).items()


def test_a_route_refuses_input_that_it_declares_unsupported(deploy):
    main = deploy(PASSTHROUGH + "tool_calling = false")
    response = main.send(tools=[{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}])
    assert (response.status_code, response.json()["error"]["code"], main.called) == (400, "unsupported_capability", [])
    assert main.calls() == ["weak"]


# random

RANDOM = 'type = "random"\ntargets = ["strong", "weak", "third"]\n'


def picks(main: Deployment, count: int) -> list[str]:
    return [main.send().headers[SELECTED].removeprefix("m/") for _ in range(count)]


def test_random_follows_relative_weights_and_never_picks_a_zero(deploy):
    counts = Counter(picks(deploy(RANDOM + "weights = [2, 8, 0]"), 300))
    assert 25 <= counts["strong"] <= 100 and counts["third"] == 0  # 60 expected, give or take 7


def test_random_is_even_without_weights(deploy):
    counts = Counter(picks(deploy(RANDOM), 240))
    assert all(42 <= counts[model] <= 120 for model in ("strong", "weak", "third")), counts  # 80, give or take 7


def test_a_seed_makes_random_repeatable(deploy):
    first, again, other = (picks(deploy(RANDOM + f"seed = {seed}"), 24) for seed in (7, 7, 8))
    assert first == again != other


def test_random_falls_back_through_its_other_targets_and_prepares_each_afresh(deploy):
    main = deploy(
        RANDOM + "weights = [1e-9, 1, 1e-9]", weak='system_prompt = "FOR WEAK"', third='system_prompt = "FOR THIRD"'
    )
    main.script("weak", DOWN)
    main.script("strong", DOWN)
    assert main.calls() == ["weak", "strong", "third"]
    assert re.findall(r"FOR \w+", main.shown_to("third")) == ["FOR THIRD"]
