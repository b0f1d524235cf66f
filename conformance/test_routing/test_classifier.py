"""llm_classifier in each of its modes."""

import json
import re

import pytest

from harness import Turn

from .conversations import DOWN, EASY, FINE, HARD, READ, STUCK, TASK, group, rated
from .deployment import CALLERS, every_format
from .routes import CAPABILITY, CUSTOM, ESCALATION

# llm_classifier, capability mode


def test_the_judge_sees_the_task_and_its_rating_picks_the_tier(deploy):
    main = deploy(CAPABILITY)
    for fmt, stream in CALLERS:
        main.script("judge", EASY, HARD)
        assert main.calls(fmt=fmt, stream=stream) == ["judge", "weak"]
        assert TASK in main.shown_to("judge") and "p_solve" not in main.shown_to("weak")
        assert main.calls(fmt=fmt, stream=stream) == ["judge", "strong"]


@pytest.mark.parametrize(
    ("boundary", "threshold"), [("supported", 0.5), ("uncertain", 0.625), ("unmatched", 0.625), ("unsupported", 0.75)]
)
def test_the_threshold_is_inclusive_and_rises_with_doubt(deploy, boundary, threshold):
    main = deploy(CAPABILITY + "threshold_step = 0.125")
    main.script("judge", rated(threshold, boundary), rated(threshold - 0.01, boundary))
    assert [main.calls()[-1], main.calls()[-1]] == ["weak", "strong"]


@pytest.mark.parametrize(
    "verdict",
    ["It looks easy to me.", Turn(), rated(1.5), {"crux": "parsing"}, EASY | {"capability_boundary": "sure"}],
    ids=["prose", "empty", "out-of-range", "no-rating", "unknown-boundary"],
)
def test_an_unusable_verdict_fails_open_to_the_strong_target(deploy, verdict):
    main = deploy(CAPABILITY)
    main.script("judge", verdict)
    assert main.calls() == ["judge", "strong"]


def test_a_verdict_in_a_code_fence_is_read(deploy):
    main = deploy(CAPABILITY)
    main.script("judge", f"```json\n{json.dumps(EASY)}\n```")
    assert main.calls() == ["judge", "weak"]


@pytest.mark.parametrize("kind", ["json_schema", "json_object"])
def test_the_judge_gets_the_configured_prompt_format_and_token_limit(deploy, kind):
    main = deploy(CAPABILITY + f'prompt = "OUR RUBRIC"\nmax_output_tokens = 321\nresponse_format_type = "{kind}"')
    main.script("judge", EASY)
    main.calls(tools=[{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}])
    sent = main.sent_to("judge")
    assert "OUR RUBRIC" in main.shown_to("judge") and "tools" not in sent and "tools" in main.sent_to("weak")
    assert (sent["response_format"]["type"], sent.get("max_completion_tokens") or sent["max_tokens"]) == (kind, 321)


def test_by_default_the_judge_sees_the_first_and_the_latest_user_text_only(deploy):
    main = deploy(CAPABILITY)
    main.calls("OPENING", READ, "MIDDLE", "LATEST")
    assert re.findall("OPENING|def parse|MIDDLE|LATEST", main.shown_to("judge")) == ["OPENING", "LATEST"]


def test_the_other_tier_is_the_fallback_and_the_judge_is_not(deploy):
    main = deploy(CAPABILITY)
    main.script("judge", EASY, HARD)
    main.script("weak", DOWN)
    assert main.calls() == ["judge", "weak", "strong"]
    main.script("weak", DOWN)
    main.script("strong", DOWN)
    assert (main.send().status_code, main.called) == (503, ["judge", "strong", "weak"])


# classify_trigger and session affinity


def test_by_default_every_request_is_judged(deploy):
    main = deploy(CAPABILITY)
    main.script("judge", EASY, HARD)
    assert main.calls(TASK, session="a") == ["judge", "weak"]
    assert main.calls(TASK, READ, session="a") == ["judge", "strong"]


@every_format
def test_user_turn_holds_the_tier_across_tool_calls_and_judges_the_next_user_text(deploy, fmt):
    main = deploy(CAPABILITY + 'classify_trigger = "user_turn"')
    main.script("judge", EASY, HARD)
    assert main.calls(TASK, fmt=fmt, session="a") == ["judge", "weak"]
    assert main.calls(TASK, READ, fmt=fmt, session="a") == ["weak"]
    assert main.calls(TASK, READ, "Now prove it.", fmt=fmt, session="a") == ["judge", "strong"]
    assert main.calls(TASK, READ, "Now prove it.", READ, fmt=fmt, session="a") == ["strong"]


SESSION_HEADERS = [
    "x-switchyard-session-id",
    "x-claude-code-session-id",
    "x-session-id",
    "session-id",
    "x-codex-turn-metadata",
]


@pytest.mark.parametrize("header", SESSION_HEADERS)
def test_new_session_judges_each_session_once(deploy, header):
    main = deploy(CAPABILITY + 'classify_trigger = "new_session"')
    a, b = ({header: json.dumps({"session_id": id}) if header == "x-codex-turn-metadata" else id} for id in "ab")
    main.script("judge", EASY, HARD)
    assert [main.calls(headers=a), main.calls(headers=b)] == [["judge", "weak"], ["judge", "strong"]]
    assert [main.calls(TASK, "More.", headers=a), main.calls(TASK, "More.", headers=b)] == [["weak"], ["strong"]]


def test_without_a_session_id_nothing_is_remembered(deploy):
    main = deploy(CAPABILITY + 'classify_trigger = "new_session"')
    main.script("judge", EASY, HARD)
    assert [main.calls(), main.calls()] == [["judge", "weak"], ["judge", "strong"]]


def test_message_hash_fallback_knows_a_session_by_its_first_user_text(deploy):
    main = deploy(CAPABILITY + 'classify_trigger = "new_session"\nmessage_hash_fallback = true')
    main.script("judge", EASY, HARD)
    assert [main.calls(TASK), main.calls("Another task.")] == [["judge", "weak"], ["judge", "strong"]]
    assert main.calls(TASK, READ, "More.") == ["weak"]


# llm_classifier, escalation mode


def test_escalation_judges_the_weak_answer_and_serves_it_without_asking_twice(deploy):
    main = deploy(ESCALATION)
    for fmt, stream in CALLERS:
        main.script("judge", FINE)
        assert main.calls(fmt=fmt, stream=stream, session=f"{fmt}-{stream}") == ["weak", "judge"]
        assert "from weak" in main.shown_to("judge")


def test_two_objections_in_a_row_move_that_session_to_the_strong_target_for_good(deploy):
    main = deploy(ESCALATION)
    main.script("judge", STUCK, STUCK, FINE)
    assert [main.calls(session="a") for _ in range(4)] == [
        ["weak", "judge"],
        ["weak", "judge", "strong"],
        ["strong"],
        ["strong"],
    ]
    assert main.calls(session="b") == ["weak", "judge"]


@pytest.mark.parametrize(
    ("between", "then"), [(FINE, "judge"), ("no idea", "strong")], ids=["approval-resets", "unusable-verdict-keeps"]
)
def test_what_comes_between_two_objections_decides_whether_they_add_up(deploy, between, then):
    main = deploy(ESCALATION)
    main.script("judge", STUCK, between, STUCK)
    assert [main.calls(session="a")[-1] for _ in range(3)] == ["judge", "judge", then]


# llm_classifier, custom mode


@pytest.mark.parametrize(
    ("verdict", "model"),
    [
        (group("efficient"), "weak"),
        (group("sql"), "third"),
        (group("nonesuch"), "strong"),
        ({"pick": {"group": "sql"}}, "strong"),
        ("sql", "strong"),
    ],
    ids=["tier", "own-group", "unknown-group", "breaks-the-schema", "not-json"],
)
def test_a_custom_judge_names_a_group_or_the_default_is_used(deploy, verdict, model):
    main = deploy(CUSTOM)
    main.script("judge", verdict)
    assert main.calls() == ["judge", model]
    assert "OUR RUBRIC" in main.shown_to("judge")
    assert main.sent_to("judge")["response_format"]["json_schema"]["schema"]["required"] == ["pick", "why"]


def test_a_custom_group_falls_back_within_itself_and_then_to_the_rest(deploy):
    main = deploy(CUSTOM)
    main.script("judge", group("sql"))
    main.script("third", DOWN)
    main.script("weak", DOWN)
    assert main.calls() == ["judge", "third", "weak", "strong"]
