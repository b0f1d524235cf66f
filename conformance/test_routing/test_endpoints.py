"""The endpoints beside inference."""

import json
import re
import time

import pytest

from harness import CHAT, MESSAGES, read

from .conversations import CRASH, DOWN, EASY, EDIT, FINE, HARD, TASK, conversation
from .deployment import Deployment, every_format
from .routes import AUTO, CAPABILITY, ESCALATION, PASSTHROUGH

# /v1/decision


def decide(main: Deployment, *steps, fmt: str = CHAT, **fields):
    main.upstream.seen = []
    return main.http.post(
        "/v1/decision", json={"input_format": fmt, "request": conversation(fmt, steps or [TASK]) | fields}
    )


@every_format
def test_a_decision_runs_the_judge_and_describes_the_targets_without_calling_them(deploy, upstream, fmt):
    main = deploy(CAPABILITY, weak='extra_body = { service_tier = "flex" }')
    main.script("judge", EASY)
    response = decide(main, fmt=fmt)
    selected, (fallback,) = response.json()["selected"], response.json()["fallbacks"]
    assert (selected["target"], selected["model"], selected["extra_body"]) == (
        "weak",
        "m/weak",
        {"service_tier": "flex"},
    )
    assert {"format": CHAT, "base_url": f"{upstream.url}/v1"}.items() <= selected["llm_client"].items()
    assert (fallback["target"], fallback["model"]) == ("strong", "m/strong")
    assert (
        main.called == ["judge"]
        and "response" not in response.json()
        and main.gateway.UPSTREAM_KEY not in response.text
    )


def test_a_decision_reads_tool_results(deploy):
    main = deploy(AUTO)
    assert [decide(main, TASK, step).json()["selected"]["target"] for step in (EDIT, CRASH)] == ["weak", "strong"]


@every_format
def test_a_decision_includes_an_answer_that_was_made_while_deciding(deploy, fmt):
    main = deploy(ESCALATION)
    main.script("judge", FINE)
    decision = decide(main, fmt=fmt).json()
    assert (decision["selected"]["target"], read(fmt, json.dumps(decision["response"]).encode()).text) == (
        "weak",
        "from weak",
    )


def test_a_decision_needs_a_known_route_and_format(deploy):
    main = deploy(PASSTHROUGH)
    assert decide(main, model="nonesuch").status_code == 404
    response = main.http.post("/v1/decision", json={"input_format": "gemini", "request": conversation(CHAT, [TASK])})
    assert response.status_code in (400, 422) and response.json()["error"]["message"]


# /health, /v1/models, /v1/stats, /metrics and session totals


def test_health_says_ok_and_other_paths_are_404(deploy):
    main = deploy(PASSTHROUGH)
    assert main.http.get("/health").json()["status"] == "ok"
    response = main.http.get("/v1/nonesuch")
    assert response.status_code == 404 and response.json()["error"]["message"]


def test_models_lists_the_routes_in_order_with_what_they_declare(deploy):
    main = deploy(PASSTHROUGH + 'context_window = 128000\nvision = false\n[routes.other]\nid = "a/noop"\ntype = "noop"')
    listing = main.http.get("/v1/models").json()
    assert [(model["id"], model["object"], model["type"]) for model in listing["data"]] == [
        ("a/noop", "model", "model"),
        ("main", "model", "model"),
    ]
    assert {"context_window": 128000, "vision": False}.items() <= listing["data"][1]["capabilities"].items()
    # Anthropic's SDK pages with the first three. Codex fails without `models`.
    assert {"has_more": False, "first_id": "a/noop", "last_id": "main", "object": "list"}.items() <= listing.items()
    assert isinstance(listing["models"], list)


@pytest.fixture
def used(deploy) -> Deployment:
    """Four judged requests: weak, weak streamed, strong for want of a verdict, and strong after weak fails."""
    main = deploy(CAPABILITY)
    main.script("judge", EASY, EASY, "no idea", EASY)
    main.calls()
    main.calls(fmt=MESSAGES, stream=True)
    main.calls()
    main.script("weak", DOWN)
    main.calls()
    return main


def test_stats_count_calls_and_tokens_by_model_with_the_judge_apart(used):
    stats = used.http.get("/v1/stats").json()
    wanted = {"calls": 2, "prompt_tokens": 200, "cached_tokens": 80, "completion_tokens": 14, "total_tokens": 214}
    assert (wanted | {"errors": 1}).items() <= stats["models"]["m/weak"].items()
    assert (wanted | {"errors": 0}).items() <= stats["models"]["m/strong"].items()
    assert (stats["total_requests"], stats["total_errors"], stats["total_tokens"]["total"]) == (5, 1, 428)
    assert "m/judge" not in stats["models"] and stats["classifier"]["models"]["m/judge"]["calls"] == 4


def metric(main: Deployment, name: str, **labels: str) -> float:
    """The sum of the samples of `name` that carry `labels`."""
    samples = re.findall(rf"^{name}(?:\{{(.*)\}})? (\S+)$", main.http.get("/metrics").text, re.MULTILINE)
    return sum(float(value) for held, value in samples if all(f'{k}="{v}"' in held for k, v in labels.items()))


def test_metrics_keep_their_names_and_labels(used):
    assert used.http.get("/metrics").headers["content-type"].startswith(("text/plain", "application/openmetrics-text"))
    by_model = {
        "requests_total": 2,
        "errors_total": 1,
        "prompt_tokens_total": 200,
        "cached_tokens_total": 80,
        "completion_tokens_total": 14,
    }
    assert {name: metric(used, f"switchyard_{name}", model="m/weak") for name in by_model} == by_model
    assert metric(used, "switchyard_total_latency_ms_count", model="m/strong") == 2
    assert metric(used, "switchyard_routing_overhead_ms_count") == 4
    assert metric(used, "switchyard_upstream_attempts_total", code="503") == 1
    assert metric(used, "switchyard_classifier_fail_open_total", judge_model="m/judge") == 1
    assert metric(used, "switchyard_build_info") == 1


def test_resetting_stats_leaves_metrics_alone(used):
    assert used.http.post("/v1/stats/reset").status_code == 200
    stats = used.http.get("/v1/stats").json()
    assert (stats["total_requests"], stats["models"]) == (0, {})
    assert metric(used, "switchyard_requests_total") == 4


def test_session_totals_come_from_the_routing_log_and_include_the_judge(deploy, tmp_path):
    main = deploy(CAPABILITY, ("--routing-log-file", str(tmp_path / "routing.jsonl")))
    main.script("judge", EASY, HARD, EASY)
    main.calls(session="a")
    main.calls(session="a", stream=True)
    main.calls(session="b")
    time.sleep(1)  # the log may be written just after the reply
    totals = main.http.get("/v1/routing/session-stats", params={"session_id": "a"}).json()
    assert {model: counts["calls"] for model, counts in totals["models"].items()} == {
        "m/judge": 2,
        "m/weak": 1,
        "m/strong": 1,
    }
    assert (totals["total_calls"], totals["total_prompt_tokens"]) == (4, 400)
    assert main.http.get("/v1/routing/session-stats", params={"session_id": "c"}).status_code == 404
