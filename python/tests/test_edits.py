"""What is taken out of a reply stays out, and the rest is still a stream that the SDKs read."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from harness import CHAT, FORMATS, RESPONSES, Turn, buffered, events, read, sse, sse_events
from switchyard import translation
from switchyard.libsy import LlmResponse

# The harness cuts text into deltas of five characters.
WORDS = ["alfa ", "beta ", "zeta."]


def written(format, reply):
    return b"".join(translation.encode_sse(format, reply))


@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize("dropped", [WORDS[:1], WORDS[1:2], WORDS[2:], WORDS])
@pytest.mark.parametrize("format", FORMATS)
def test_an_event_that_is_left_out_takes_its_text_with_it(format, dropped, as_bytes):
    provided = events(format, Turn(text="".join(WORDS), reasoning="Hm.", calls=[("c1", "look", {"x": 1})]))
    stream = translation.decode_stream(format, sse(format, provided) if as_bytes else provided).stream
    kept = [event for event in stream if not any(chunk.get("text") in dropped for chunk in event["normalized"])]
    sent = written(format, LlmResponse.Stream(kept))

    assert not [word for word in dropped if word[:4].encode() in sent]
    reply = read(format, sent, stream=True)
    assert (reply.text, len(reply.calls)) == ("".join(word for word in WORDS if word not in dropped), 1)
    if format == RESPONSES:
        payloads = sse_events(sent)
        assert [it["sequence_number"] for it in payloads] == list(range(len(payloads)))
        added, done = (
            [it["item"]["id"] for it in payloads if it["type"].endswith(f"item.{end}")] for end in ("added", "done")
        )
        assert added == done == ["rs_1", "msg_1", "fc_0"]


def test_any_reasoning_text_or_call_that_is_left_out_of_a_responses_stream_stays_out():
    turn = Turn(reasoning="r001 r002 r003 ", text="t001 t002 t003 ", calls=[("c1", "look", {"x": "hush"})])
    provided, words, draws = events(RESPONSES, turn), (turn.reasoning + turn.text).split(), random.Random(1)
    for _ in range(40):
        dropped, drops_call = draws.sample(words, draws.randrange(len(words) + 1)), draws.random() < 0.5

        def is_dropped(chunk, dropped=dropped, drops_call=drops_call):
            return chunk.get("text", "").strip() in dropped or (drops_call and chunk.get("index") == 2)

        stream = translation.decode_stream(RESPONSES, provided).stream
        sent = written(
            RESPONSES, LlmResponse.Stream([it for it in stream if not any(map(is_dropped, it["normalized"]))])
        )
        assert {word for word in words if word.encode() not in sent} == set(dropped)
        assert (b"hush" not in sent, not read(RESPONSES, sent, stream=True).calls) == (drops_call, drops_call)


@pytest.mark.parametrize("by", ["word", "line", "block"])
@pytest.mark.parametrize("caller", FORMATS)
@pytest.mark.parametrize("format", FORMATS)
def test_text_is_edited_across_deltas(format, caller, by):
    turn = Turn(text="The key is sk-0123456789.\nKeep it safe", calls=[("c1", "look", {"x": 1})])

    def hide(text):
        return text.replace("sk-0123456789", "hidden")

    streamed = written(caller, translation.decode_stream(format, events(format, turn)).edit_text(hide, by=by))
    whole = translation.decode_response(format, buffered(format, turn)).edit_text(hide, by=by)
    for sent, stream in [(streamed, True), (translation.encode_response(caller, whole), False)]:
        reply = read(caller, sent, stream=stream)
        assert (reply.text, len(reply.calls)) == (hide(turn.text), 1) and b"sk-" not in sent


def hide_key(text):
    return text.replace("sk-1", "hidden")


def test_a_second_choice_does_not_get_past_an_edit():
    said = [{"index": 0, "content": "Hello "}, {"index": 1, "content": "sk-1 "}]
    deltas = [{"choices": [{"index": it["index"], "delta": {"content": it["content"]}}]} for it in said]
    provided = [*deltas, {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}]
    body = {"choices": [{"index": it["index"], "message": it, "finish_reason": "stop"} for it in said]}
    streamed = written(CHAT, translation.decode_stream(CHAT, provided).edit_text(hide_key, by="word"))
    whole = translation.encode_response(CHAT, translation.decode_response(CHAT, body).edit_text(hide_key))
    assert all(b"Hello" in sent and b"sk-1" not in sent for sent in (streamed, whole))


def test_an_unknown_member_does_not_say_edited_text_again():
    body = buffered(RESPONSES, Turn(text="sk-1")) | {"output_text": "sk-1"}
    sent = translation.encode_response(RESPONSES, translation.decode_response(RESPONSES, body).edit_text(hide_key))
    assert b"hidden" in sent and b"sk-1" not in sent


def test_geminis_grounding_does_not_quote_what_was_taken_out():
    def saying(text, **rest):
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **rest}]}

    pages = [{"web": {"uri": "https://example.com", "title": "A page"}}]
    supports = [{"segment": {"endIndex": 9, "text": "Use sk-1"}, "groundingChunkIndices": [0]}]
    ending = {"finishReason": "STOP", "groundingMetadata": {"groundingChunks": pages, "groundingSupports": supports}}
    provided = [saying("Use "), saying("sk-1\n"), saying("now\n", **ending)]

    kept = [it for it in translation.decode_stream("gemini", provided).stream if "sk-1" not in str(it["normalized"])]
    whole = translation.decode_response("gemini", saying("Use sk-1", **ending)).edit_text(hide_key)
    for sent in [
        written("gemini", LlmResponse.Stream(kept)),
        written("gemini", translation.decode_stream("gemini", provided).edit_text(hide_key, by="word")),
        translation.encode_response("gemini", whole),
    ]:
        assert b"sk-1" not in sent and b"Use " in sent and b"example.com" in sent and b"STOP" in sent


def test_an_edit_that_raises_ends_the_stream_and_lets_nothing_through():
    def broken(text):
        raise RuntimeError("no filter")

    reply = translation.decode_stream(RESPONSES, events(RESPONSES, Turn(text="secret")))
    sent = written(RESPONSES, reply.edit_text(broken))
    assert b"secre" not in sent and b"response.failed" in sent


TYPED = """
from switchyard import parts
from switchyard.libsy import LlmResponse, Request, Response, algorithms
from switchyard.types import AggLlmResponse


def names(reply: AggLlmResponse) -> list[str]:
    return [block["name"] for block in parts.blocks(reply) if block["type"] == "tool_call"]


async def words(response: Response) -> str:
    said = ""
    async for event in response.llm_response.into_stream():
        for chunk in parts.chunks(event):
            if chunk["type"] == "text_delta":
                said += chunk["text"]
            elif chunk["type"] == "error":
                said += chunk["text"]  # type: ignore[typeddict-item]
    return said


async def call_model(target: str, request: Request) -> LlmResponse.Stream:
    chunk: parts.AnyChunk = {"type": "text_delta", "index": 0, "text": "Hi"}
    return LlmResponse.Stream([chunk])


async def pick(request: Request) -> str:
    decided = await algorithms.auto("big", "small").decide(request, call_model)
    return decided.decision.model if decided.response is None else await decided.response.text()
"""


def test_blocks_and_chunks_pass_mypy(tmp_path):
    (program := tmp_path / "program.py").write_text(TYPED)
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", program], cwd=Path(__file__).parents[2], capture_output=True
    )
    assert checked.returncode == 0, checked.stdout.decode()
