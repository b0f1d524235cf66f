"""Delegated work takes a route of its own."""

import pytest

from .conversations import CRASH, READ, TASK, group
from .routes import COMPOSITE, CUSTOM, PASSTHROUGH, stage

SUBAGENTS = '[routes.main.subagents]\ntype = "passthrough"\ntarget = "third"'
CLAUDE_CHILD = {"x-claude-code-session-id": "a", "x-claude-code-agent-id": "child"}
WHO_ASKS = {
    "claude-code-parent": ({"x-claude-code-session-id": "a"}, "weak"),
    "claude-code-child": (CLAUDE_CHILD, "third"),
    "codex-review": ({"x-openai-subagent": "review"}, "third"),
    "codex-spawn": ({"x-codex-turn-metadata": '{"thread_source": "subagent", "parent_thread_id": "t1"}'}, "third"),
    "codex-compaction": ({"x-openai-subagent": "compact"}, "weak"),
    "declared": ({"x-switchyard-is-subagent": "true"}, "third"),
    "denied": (CLAUDE_CHILD | {"x-switchyard-is-subagent": "false"}, "weak"),
}


@pytest.mark.parametrize("who", WHO_ASKS)
def test_delegated_work_goes_to_the_subagent_target(deploy, who):
    headers, model = WHO_ASKS[who]
    assert deploy(PASSTHROUGH + SUBAGENTS).calls(headers=headers) == [model]


@pytest.mark.parametrize("route", [stage(), COMPOSITE], ids=["stage_router", "composite"])
def test_delegated_work_bypasses_the_parents_algorithm(deploy, route):
    assert deploy(route + SUBAGENTS).calls(TASK, CRASH, headers=CLAUDE_CHILD) == ["third"]


def test_a_subagent_classifier_judges_each_child_once_and_never_the_parent(deploy):
    main = deploy(f'{PASSTHROUGH}[routes.main.subagents]\n{CUSTOM}classify_trigger = "new_session"')
    main.script("judge", group("sql"), group("capable"))
    assert main.calls(headers=CLAUDE_CHILD) == ["judge", "third"]
    assert main.calls(headers=CLAUDE_CHILD | {"x-claude-code-agent-id": "sibling"}) == ["judge", "strong"]
    assert main.calls(TASK, READ, headers=CLAUDE_CHILD) == ["third"]
    assert main.calls(headers={"x-claude-code-session-id": "a"}) == ["weak"]
