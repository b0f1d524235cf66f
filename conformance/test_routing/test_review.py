"""Routes in which a stronger model reviews or plans: advisor and plan_execute."""

import re

import pytest

from harness import CHAT, Turn, read

from .conversations import EDIT, FAIL, READ, TASK
from .deployment import CALLERS, every_format
from .routes import PAIR

# advisor

ADVISOR = 'type = "advisor"\nexecutor_target = "weak"\nadvisor_target = "judge"\n'


def test_an_approved_turn_is_served_as_it_was(deploy):
    main = deploy(ADVISOR + 'reviewer_system_prompt = "OUR RUBRIC"')
    for fmt, stream in CALLERS:
        main.script("judge", "APPROVE")
        assert main.calls(fmt=fmt, stream=stream, session=f"{fmt}-{stream}") == ["weak", "judge"]
        assert all(text in main.shown_to("judge") for text in ("OUR RUBRIC", TASK, "from weak"))


def test_redo_hides_the_draft_and_sends_the_advice_to_the_executor(deploy):
    main = deploy(ADVISOR + 'redo_feedback_prefix = "REVIEWER SAYS "')
    for fmt, stream in CALLERS:
        main.script("weak", "HASTY DRAFT")
        main.script("judge", "REDO: run the tests first")
        assert main.calls(fmt=fmt, stream=stream, session=f"{fmt}-{stream}") == ["weak", "judge", "weak"]
        *_, draft, advice = main.sent_to("weak")["messages"]
        assert draft["role"] == "assistant" and "HASTY DRAFT" in str(draft["content"])
        assert advice["role"] == "user" and "REVIEWER SAYS run the tests first" in str(advice["content"])


def test_a_turn_that_calls_a_tool_is_not_reviewed(deploy):
    main, calls = deploy(ADVISOR), [("call_a", "read", {"path": "a.rs"})]
    main.script("weak", Turn(calls=calls))
    assert (read(CHAT, main.send().content).calls, main.called) == (calls, ["weak"])


@pytest.mark.parametrize(("keys", "reviews"), [("", 1), ("max_reviews = 2", 2)], ids=["default", "two"])
def test_each_session_has_its_own_review_budget(deploy, keys, reviews):
    main = deploy(ADVISOR + keys)
    main.script("judge", *["APPROVE"] * 3)
    assert [main.calls(session="a") for _ in range(reviews + 1)] == [["weak", "judge"]] * reviews + [["weak"]]
    assert main.calls(session="b") == ["weak", "judge"]


def test_an_unusable_review_lets_the_turn_through_and_spends_no_budget(deploy):
    main = deploy(ADVISOR)
    main.script("judge", "I would perhaps REDO this.", "APPROVE")
    assert [main.calls(session="a") for _ in range(3)] == [["weak", "judge"], ["weak", "judge"], ["weak"]]


def test_gate_min_tool_results_skips_early_turns(deploy):
    main = deploy(ADVISOR + "gate_min_tool_results = 2")
    main.script("judge", "APPROVE")
    assert [main.calls(TASK, READ), main.calls(TASK, READ, EDIT)] == [["weak"], ["weak", "judge"]]


@pytest.mark.parametrize(("pattern", "calls"), [("fr.m w", ["weak", "judge"]), ("ALL DONE", ["weak"])])
def test_the_pattern_trigger_reviews_matching_turns_only(deploy, pattern, calls):
    main = deploy(ADVISOR + f'gate_trigger = "pattern"\ngate_trigger_pattern = "{pattern}"')
    main.script("judge", "APPROVE")
    assert main.calls() == calls


# plan_execute

PLAN = f'type = "plan_execute"\n{PAIR}planning_prompt = "PLAN FIRST"\nhandoff_prompt = "CARRY ON"\n'


@every_format
def test_plan_execute_plans_until_the_first_edit_and_hands_off_once(deploy, fmt):
    main = deploy(PLAN)

    def step(*steps, session: str = "a") -> tuple[str, list[str]]:
        (model,) = main.calls(*steps, fmt=fmt, session=session)
        return model, re.findall("PLAN FIRST|CARRY ON", main.shown_to(model))

    assert step(TASK) == step(TASK, READ) == ("strong", ["PLAN FIRST"])
    assert step(TASK, READ, EDIT) == ("weak", ["CARRY ON"])
    assert step(TASK, READ, EDIT, FAIL, FAIL) == ("weak", [])
    assert step("A summary of the work so far.") == ("weak", [])  # the session remembers what compaction drops
    assert step(TASK, session="b") == ("strong", ["PLAN FIRST"])


@pytest.mark.parametrize(
    ("line", "model"), [("sed -i s/a/b/ parser.py", "weak"), ("grep -n parse parser.py", "strong")]
)
def test_plan_execute_tells_a_shell_edit_from_a_shell_read(deploy, line, model):
    assert deploy(PLAN).calls(TASK, ("Bash", {"command": line}, "ok")) == [model]


def test_x_switchyard_session_final_ends_the_session(deploy):
    main = deploy(PLAN)
    assert main.calls(TASK, EDIT, session="a") == ["weak"]
    assert main.calls(TASK, session="a", headers={"x-switchyard-session-final": "true"}) == ["weak"]
    assert main.calls(TASK, session="a") == ["strong"]
