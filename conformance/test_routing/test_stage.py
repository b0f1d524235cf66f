"""Routes that read tool results: stage_router, auto and composite."""

import re

import pytest

from .conversations import CRASH, EASY, EDIT, FAIL, HARD, PASS, READ, TASK
from .deployment import every_format
from .routes import AUTO, COMPOSITE, stage

# stage_router and auto


@pytest.mark.parametrize("route", [stage(), AUTO], ids=["stage_router", "auto"])
@every_format
def test_clean_tool_results_stay_efficient_and_trouble_goes_to_the_capable_tier(deploy, fmt, route):
    main = deploy(route)
    assert main.calls(TASK, fmt=fmt) == ["weak"]
    assert main.calls(TASK, READ, EDIT, PASS, fmt=fmt) == ["weak"]
    assert main.calls(TASK, EDIT, FAIL, fmt=fmt) == ["weak"]  # one failure is ordinary
    assert main.calls(TASK, EDIT, FAIL, FAIL, fmt=fmt) == ["strong"]
    assert main.calls(TASK, EDIT, CRASH, fmt=fmt) == ["strong"]
    assert main.calls(TASK, FAIL, FAIL, EDIT, EDIT, PASS, fmt=fmt) == ["weak"]  # old failures are forgotten


def test_capable_first_starts_capable_and_hands_steady_editing_down(deploy):
    main = deploy(stage("capable_first", 0.3))
    assert [main.calls(TASK), main.calls(TASK, READ), main.calls(TASK, EDIT, EDIT, EDIT)] == [
        ["strong"],
        ["strong"],
        ["weak"],
    ]


@pytest.mark.parametrize(("threshold", "model"), [(0.3, "strong"), (0.7, "weak")])
def test_confidence_threshold_decides_whether_one_failure_is_enough(deploy, threshold, model):
    assert deploy(stage(threshold=threshold)).calls(TASK, FAIL) == [model]


def test_an_escalation_is_held_for_its_session_and_then_lapses(deploy):
    main = deploy(stage() + "capable_hold_turns = 2")
    calm = (TASK, CRASH, EDIT, EDIT, EDIT)
    assert main.calls(TASK, CRASH, session="a") == ["strong"]
    assert main.calls(*calm, session="b") == ["weak"]
    assert [main.calls(*calm, *[EDIT] * n, session="a") for n in range(3)] == [["strong"], ["strong"], ["weak"]]


def test_passing_tests_end_the_hold_early(deploy):
    main = deploy(stage())
    assert main.calls(TASK, CRASH, session="a") == ["strong"]
    assert main.calls(TASK, CRASH, EDIT, EDIT, PASS, session="a") == ["weak"]


def test_tool_semantics_teach_the_router_other_tools(deploy):
    refunds = [TASK, *[("Refund_Order", {"id": 1}, "refunded")] * 3]
    assert deploy(stage("capable_first", 0.3)).calls(*refunds) == ["strong"]
    assert deploy(stage("capable_first", 0.3) + 'tool_semantics = { mutate = ["refund_order"] }').calls(*refunds) == [
        "weak"
    ]


@every_format
def test_a_handoff_note_is_added_only_when_trouble_causes_the_escalation(deploy, fmt):
    main = deploy(stage("capable_first") + 'handoff_notes = { escalation_note = "FIND THE CAUSE" }')
    assert main.calls(TASK, READ, fmt=fmt) == ["strong"] and "FIND THE CAUSE" not in main.shown_to("strong")
    assert main.calls(TASK, CRASH, fmt=fmt) == ["strong"]
    assert re.findall("out of memory|FIND THE CAUSE", main.shown_to("strong")) == ["out of memory", "FIND THE CAUSE"]


def test_a_stage_routers_judge_is_asked_only_when_the_tools_do_not_decide(deploy):
    main = deploy(stage() + 'classifier = { target = "judge", base_threshold = 0.5 }')
    main.script("judge", HARD, EASY)
    assert [main.calls(TASK, READ), main.calls(TASK, READ)] == [["judge", "strong"], ["judge", "weak"]]
    assert main.calls(TASK, CRASH) == ["strong"]


# composite


@every_format
def test_composite_keeps_the_judges_tier_until_the_next_user_turn(deploy, fmt):
    main = deploy(COMPOSITE)
    main.script("judge", HARD, EASY)
    assert main.calls(TASK, fmt=fmt, session="a") == ["judge", "strong"]
    assert main.calls(TASK, READ, fmt=fmt, session="a") == ["strong"]
    assert main.calls(TASK, READ, "Now rename it.", fmt=fmt, session="a") == ["judge", "weak"]


def test_composite_lets_trouble_overrule_an_easy_rating(deploy):
    main = deploy(COMPOSITE)
    main.script("judge", EASY)
    assert [main.calls(TASK, session="a"), main.calls(TASK, CRASH, session="a")] == [["judge", "weak"], ["strong"]]
