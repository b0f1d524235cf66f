"""Required labels hold for built-in algorithms and for one's own, in a host and in the server."""

import hashlib

import httpx2
import pytest

from harness import CHAT, Turn, answer
from switchyard import LlmError, Server
from switchyard.libsy import Algorithm, Decision, Request, algorithms

HI = {"messages": [{"role": "user", "content": "Hi"}]}
LABELS = {"near": ["eu"]}


class Forgetful(Algorithm):
    """Knows nothing of labels, and makes a new request without the metadata."""

    async def route(self, driver, request):
        return await driver.answer(Request(HI), Decision("far", "it is cheap", ["near"]))


def served(algorithm, **options):
    return algorithm.run_sync(HI, lambda target, _: {"content": target}, labels=LABELS, **options).served_model


@pytest.mark.parametrize("algorithm", [algorithms.passthrough("far", fallbacks=["near"], eligibility={}), Forgetful()])
def test_only_targets_with_the_labels_are_called(algorithm):
    assert [served(algorithm), served(algorithm, required_labels=["eu"])] == ["far", "near"]
    with pytest.raises(LlmError, match="requires the labels") as refused:
        served(algorithm, required_labels=["mars"])
    assert (refused.value.status, refused.value.code) == (403, "no_eligible_target")
    decision = algorithm.decide_sync(HI, labels=LABELS, required_labels=["eu"]).decision
    assert decision.reason.startswith("in place of far, which lacks a label: ")
    assert decision.evidence["unqualified"] == "far"


@pytest.mark.parametrize("options", [{"required_labels": "eu"}, {"labels": {"near": "eu"}}, {"targets": "near"}])
def test_one_text_is_refused_where_a_list_belongs(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}` must .* not one text"):
        Forgetful().decide_sync(HI, **options)


def test_a_built_in_takes_labels_only_with_eligibility():
    with pytest.raises(LlmError, match="eligibility"):
        served(algorithms.passthrough("near"), required_labels=[])


def test_a_keys_labels_hold_for_an_algorithm_of_ones_own(upstream, tmp_path):
    upstream.responder = lambda _: answer(CHAT, Turn(text="Hello"))
    (tmp_path / "a.toml").write_text(f"""
schema_version = 1
llm_clients.chat = {{ format = "openai_chat", base_url = "{upstream.url}/v1" }}
targets.far = {{ id = "far", llm_client = "chat" }}
targets.near = {{ id = "near", llm_client = "chat", labels = ["eu"] }}
routes.main = {{ id = "main", type = "own", targets = ["far", "near"], eligibility = {{}} }}
keys.ann = {{ key_sha256 = "{hashlib.sha256(b"sk-ann").hexdigest()}", required_labels = ["eu"] }}
""")
    with Server(tmp_path / "a.toml", algorithms={"own": Forgetful()}) as server:
        headers = {"authorization": "Bearer sk-ann"}
        reply = httpx2.post(f"{server.base_url}/chat/completions", json=HI | {"model": "main"}, headers=headers)
    assert reply.status_code == 200, reply.text
    assert [seen.body["model"] for seen in upstream.seen] == ["near"]
