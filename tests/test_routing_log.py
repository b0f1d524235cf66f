"""Routing logs that earlier and later versions wrote."""

import os
from pathlib import Path

import pytest

from harness import Gateway, eventually

VERSION_1 = (Path(__file__).parent / "fixtures/routing-log-v1.jsonl").read_text()
CONFIG = 'schema_version = 1\nroutes.main = { id = "main", type = "noop" }'


@pytest.fixture
def serve_with(tmp_path, request):
    def serve(text):
        (tmp_path / "log.jsonl").write_text(text)
        gateway = Gateway(os.environ["GATEWAY"], CONFIG, ("--routing-log-file", str(tmp_path / "log.jsonl")))
        request.addfinalizer(gateway.close)
        return gateway

    return serve


def test_version_1_is_read_whole(serve_with):
    totals = serve_with(VERSION_1).http.get("/v1/routing/session-stats", params={"session_id": "a"}).json()
    counts = [totals[f"total_{name}"] for name in ("calls", "prompt_tokens", "cached_tokens", "completion_tokens")]
    assert counts == [2, 3000, 800, 60]


def test_lines_of_version_1_with_costs_are_read_whole(serve_with):
    gateway = serve_with((Path(__file__).parent / "fixtures/routing-log-v1-costs.jsonl").read_text())
    totals = gateway.http.get("/v1/routing/session-stats", params={"session_id": "b"}).json()
    costs = [totals[name]["total_usd"] for name in ("cost", "answer_cost", "routing_cost")]
    assert costs == pytest.approx([0.74, 0.72, 0.02])
    assert (totals["key"], totals["cost"]["estimated_calls"], totals["cost"]["provider_reported_calls"]) == (
        "ann",
        3,
        1,
    )
    assert {name: it["calls"] for name, it in totals["targets"].items()} == {"judge": 1, "strong": 1, "weak": 2}


def test_a_later_version_is_refused_and_left_untouched(serve_with, tmp_path):
    later = VERSION_1 + '{"v":2,"more":true}\n{"v'
    with pytest.raises(RuntimeError, match="newer version"):
        serve_with(later)
    assert (tmp_path / "log.jsonl").read_text() == later


def test_a_session_is_found_by_an_id_that_the_log_has_shortened(team):
    gateway = team.start("", args=("--routing-log-file", str(team.folder / "log.jsonl")))
    gateway.ask("ann", headers={"x-switchyard-session-id": "s" * 300})
    asked = {"session_id": "s" * 300}
    eventually(lambda: gateway.http.get("/v1/routing/session-stats", params=asked).json().get("total_calls") == 1)
