"""An algorithm of one's own has config keys, ordered targets, and the built-in judges and drafts."""

import asyncio
import json
from typing import Literal

import pytest

import switchyard
from harness import CHAT, Turn, events
from switchyard import ConfigError, LlmError, Server, translation
from switchyard.libsy import Algorithm, Decision, Draft, TaskJudge, TierJudge

HI = {"messages": [{"role": "user", "content": "Hi"}]}
CONFIG = "\n".join(
    [
        "schema_version = 1",
        'llm_clients.p = { format = "openai_chat", base_url = "http://127.0.0.1:1" }',
        *(
            f'targets.{name} = {{ id = "m", llm_client = "p", price = {{ input = 1, output = 1 }} }}'
            for name in "abcdef"
        ),
        "[routes.main]",
        'id = "main"',
        'type = "greeter"',
        'targets = ["f", "a", "d", "b"]',
        "",
    ]
)


class Greeter(Algorithm):
    def __init__(self, greeting: str, times: int = 1, tone: Literal["calm", "loud"] | None = None) -> None:
        if times < 1:
            raise ConfigError("must be at least 1", key="times")
        if times > 10:
            raise OverflowError("too many")
        self.greeting = greeting * times

    async def route(self, driver, request):
        return {"content": " ".join([self.greeting, *driver.targets, "".join(driver.prices)])}


def test_each_route_has_its_own_keys_and_its_targets_in_order():
    other = '[routes.other]\nid = "other"\ntype = "greeter"\ntargets = []\ngreeting = "Yo"\ntimes = 2'
    with Server(f'{CONFIG}greeting = "Hi"\njudges = ["c"]\n{other}', algorithms={"greeter": Greeter}) as server:
        assert server.ask("Hello", route="main") == "Hi f a d b c fadbc"
        assert asyncio.run(server.ask_async("Hello", route="other")) == "YoYo "


@pytest.mark.parametrize(
    ("keys", "line", "message"),
    [
        ("", 9, "`greeting` is required"),
        ("greeting = 7", 13, "`greeting` must be a string"),
        ('greeting = "Hi"\ntimes = true', 14, "`times` must be a whole number"),
        ('greeting = "Hi"\ntimes = 0', 14, "`times` must be at least 1"),
        ('greeting = "Hi"\ntone = "lound"', 14, "`tone` must be one of `calm`, `loud`"),
        ('greeting = "Hi"\ntims = 1', 14, "did you mean `times`?"),
        ('greeting = "Hi"\ntimes = 11', 9, "OverflowError: too many"),
    ],
)
def test_a_mistake_in_its_keys_is_reported_at_its_line(keys, line, message):
    with pytest.raises(ConfigError) as caught:
        Server(CONFIG + keys, algorithms={"greeter": Greeter})
    assert message in str(caught.value) and f"<config>:{line}:" in str(caught.value)


def test_a_function_that_takes_any_keys_gets_all_but_the_gateways():
    given = []
    with Server(f"{CONFIG}a.b = 1", algorithms={"greeter": lambda **keys: given.append(keys) or Greeter("Hi")}):
        assert given == [{"a": {"b": 1}, "targets": ["f", "a", "d", "b"]}]


@pytest.mark.parametrize("returned", [None, []])
def test_a_function_that_returns_no_algorithm_is_a_mistake(returned):
    with pytest.raises(ConfigError, match="and not an `Algorithm`"):
        Server(CONFIG, algorithms={"greeter": lambda: returned})


def test_ask_sends_a_key(monkeypatch):
    monkeypatch.setenv("OWN_KEY", "a-key-for-tests-0123456789")
    config = 'schema_version = 1\nroutes.a = { id = "a", type = "noop" }\nkeys.own.key_env = "OWN_KEY"'
    assert switchyard.ask(config, "Hi", key="a-key-for-tests-0123456789\n") == "OK"
    with pytest.raises(LlmError, match="needs a key"):
        switchyard.ask(config, "Hi")


class Judged(Algorithm):
    topic = TaskJudge(
        "topics", "Name the topic.", {"required": ["topic"]}, recent_turn_window=2, judge_timeout_ms=60_000
    )
    tier = TierJudge("judge", "big", "small", base_threshold=0.5)

    async def route(self, driver, request):
        decision = await self.tier.decide(driver, request)
        return {"content": json.dumps([await self.topic.verdict(driver, request), decision.model])}


def test_it_asks_the_built_in_judges():
    rating = {"crux": "x", "primary_rule": "SUP-1", "capability_boundary": "supported", "p_solve": 0.9}
    for said, found in [
        (f'So: {{"topic": "code"}} {json.dumps(rating)}', [{"topic": "code"}, "small"]),
        ("{}", [None, "big"]),
    ]:
        assert json.loads(Judged().run_sync(HI, lambda *_, said=said: {"content": said}).text_sync()) == found
    with pytest.raises(ConfigError, match="`base_threshold` must be from 0 to 1"):
        TierJudge("judge", "big", "small", base_threshold=2)
    with pytest.raises(ConfigError, match="judge_timout_ms"):
        TaskJudge("judge", "Say.", {}, judge_timout_ms=1)


class Cascade(Algorithm):
    async def route(self, driver, request):
        draft = await Draft.write(driver, request, "small")
        if draft.text == "sure":
            return draft.serve(driver, Decision(draft.model, "it is sure"))
        return await driver.answer(request, draft.discard(Decision("big", "it is unsure")))


def test_a_draft_goes_out_as_the_providers_own_events_or_its_cost_is_noted():
    def routed(text):
        return Cascade().run_sync(HI, lambda *_: translation.decode_stream(CHAT, events(CHAT, Turn(text=text))))

    provided = events(CHAT, Turn(text="sure"))
    assert list(translation.encode_stream(CHAT, routed("sure")))[:3] == provided[:3]
    assert routed("unsure").decision.evidence["discarded_output_tokens"] == 7
