"""Requests that other gateways were reported to mistranslate. Each test names its report."""

import json

import pytest

from harness import CHAT, MESSAGES, RESPONSES, Turn, answer
from hops import (
    PDF,
    PNG,
    SCHEMA,
    Piece,
    call_ids,
    effort,
    exchanges,
    hops,
    offered,
    prompt,
    thinks,
    tool_choice,
    user,
    values,
    words,
)

# Tool calls and their results in the history


@hops(provider=MESSAGES)
def test_call_ids_with_punctuation_become_ids_that_anthropic_accepts(hop):
    """https://github.com/maximhq/bifrost/pull/5096"""
    calls = hop.calls(("functions.read:0", "read", {"path": "a"}), ("functions.read.0", "read", {"path": "b"}))
    sent = hop.forward(
        [user("Go"), *calls, *hop.results(("functions.read:0", "A"), ("functions.read.0", "B"))],
        tools=[hop.tool("read")],
    )
    assert exchanges(sent) == [("read", {"path": "a"}, "A"), ("read", {"path": "b"}, "B")]


@hops(provider=RESPONSES)
def test_long_call_ids_are_shortened_and_stay_distinct(hop):
    """https://github.com/decolua/9router/issues/393"""
    one, two = "call_" + "x" * 80 + "1", "call_" + "x" * 80 + "2"
    calls = hop.calls((one, "read", {"path": "a"}), (two, "read", {"path": "b"}))
    sent = hop.forward([user("Go"), *calls, *hop.results((one, "A"), (two, "B"))], tools=[hop.tool("read")])
    assert exchanges(sent) == [("read", {"path": "a"}, "A"), ("read", {"path": "b"}, "B")]


@hops(provider=MESSAGES)
def test_a_call_id_used_in_two_turns_reaches_anthropic_as_two_ids(hop):
    """https://github.com/brainlid/langchain/pull/619"""
    first = [*hop.calls(("call_0", "read", {"path": "a"})), *hop.results(("call_0", "A"))]
    second = [*hop.calls(("call_0", "read", {"path": "b"})), *hop.results(("call_0", "B"))]
    sent = hop.forward([user("Go"), *first, *second], tools=[hop.tool("read")])
    assert exchanges(sent) == [("read", {"path": "a"}, "A"), ("read", {"path": "b"}, "B")]
    assert len(set(call_ids(sent))) == 2


@hops(caller=RESPONSES)
def test_commentary_after_parallel_calls_does_not_part_them_from_their_results(hop):
    """https://github.com/BerriAI/litellm/pull/32536"""
    calls = hop.calls(("call_a", "read", {"path": "a"}), ("call_b", "read", {"path": "b"}))
    remark = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Reading both."}]}
    sent = hop.forward(
        [user("Go"), *calls, remark, *hop.results(("call_a", "A"), ("call_b", "B"))], tools=[hop.tool("read")]
    )
    assert exchanges(sent) == [("read", {"path": "a"}, "A"), ("read", {"path": "b"}, "B")]
    assert "Reading both." in words(sent, "assistant")
    assert prompt(sent)[-1].kind == "result"  # a closing assistant turn would be taken for a prefill


@hops(caller=MESSAGES)
def test_every_text_in_and_beside_a_tool_result_arrives(hop):
    """https://github.com/StringKe/claudex/issues/8"""
    (turn,) = hop.results(
        ("toolu_a", [{"type": "text", "text": "first half"}, {"type": "text", "text": "second half"}])
    )
    turn["content"].append({"type": "text", "text": "Stop and summarise."})
    sent = hop.forward([user("Go"), *hop.calls(("toolu_a", "read", {"path": "a"})), turn], tools=[hop.tool("read")])
    ((_, _, result),) = exchanges(sent)
    assert "first half" in result and "second half" in result
    assert prompt(sent)[-1] == Piece("user", "Stop and summarise.")


@pytest.mark.parametrize("lost", ["call", "result"])
@hops(caller=RESPONSES)
def test_half_a_tool_exchange_is_repaired_or_refused_but_not_forwarded(hop, lost):
    """https://github.com/farion1231/cc-switch/pull/3047"""
    half = hop.results(("call_a", "A")) if lost == "call" else hop.calls(("call_a", "read", {"path": "a"}))
    hop.upstream.play(answer(hop.provider, Turn(text="ok")))
    response = hop.post([user("Go"), *half, user("Carry on.")], tools=[hop.tool("read")])
    if hop.upstream.seen:
        assert "Carry on." in words(hop.sent(), "user")
    assert response.status_code == (200 if hop.upstream.seen else 400)


@hops(caller=MESSAGES)
def test_an_image_in_a_tool_result_arrives_as_an_image(hop):
    """https://github.com/ggml-org/llama.cpp/pull/22536"""
    picture = [
        {"type": "text", "text": "A"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
    ]
    calls = hop.calls(("toolu_a", "read", {"path": "a.png"}), ("toolu_b", "read", {"path": "b"}))
    sent = hop.forward(
        [user("Go"), *calls, *hop.results(("toolu_a", picture), ("toolu_b", "B"))], tools=[hop.tool("read")]
    )
    assert values(sent, "image") == [f"data:image/png;base64,{PNG}"]
    assert PNG not in words(sent)
    assert exchanges(sent)[1] == ("read", {"path": "b"}, "B")


@hops(caller=MESSAGES)
def test_a_failed_tool_result_reads_differently_from_a_successful_one(hop):
    """https://github.com/sgl-project/sglang/pull/32610"""

    def result_seen(is_error: bool) -> str:
        turn = user([{"type": "tool_result", "tool_use_id": "toolu_a", "content": "17", "is_error": is_error}])
        return words(
            hop.forward([user("Go"), *hop.calls(("toolu_a", "read", {"path": "a"})), turn], tools=[hop.tool("read")]),
            "result",
        )

    failed, succeeded = result_seen(True), result_seen(False)
    assert succeeded == "17" and "17" in failed and failed != succeeded


@hops(provider=MESSAGES)
def test_empty_arguments_in_the_history_become_an_empty_object(hop):
    """https://github.com/Portkey-AI/gateway/issues/1103"""
    sent = hop.forward(
        [user("Go"), *hop.calls(("call_a", "list", "")), *hop.results(("call_a", "A"))], tools=[hop.tool("list")]
    )
    assert exchanges(sent) == [("list", {}, "A")]


@hops(provider=MESSAGES)
def test_blank_assistant_text_does_not_reach_anthropic(hop):
    """https://github.com/BerriAI/litellm/pull/29078"""
    calls = hop.calls(("call_a", "read", {"path": "a"}))
    turn = (
        [calls[0] | {"content": "\n\n"}] if hop.caller == CHAT else [{"role": "assistant", "content": "\n\n"}, *calls]
    )
    history = [user("Hello"), {"role": "assistant", "content": ""}, user("Go"), *turn, *hop.results(("call_a", "A"))]
    sent = hop.forward(history, tools=[hop.tool("read")])
    assert exchanges(sent) == [("read", {"path": "a"}, "A")]
    assert words(sent, "user").split() == ["Hello", "Go"]


# Tool definitions and the policy for calling them


@pytest.mark.parametrize("schema", [None, {}], ids=["absent", "empty"])
@hops(provider=MESSAGES)
def test_a_tool_without_parameters_gets_an_object_schema(hop, schema):
    """https://github.com/ogx-ai/ogx/pull/6098"""
    assert (
        offered(hop.forward([user("Go")], tools=[hop.tool("list", schema)]))["list"]["parameters"]["type"] == "object"
    )


@pytest.mark.parametrize("choice", ["none", "required", "read"])
@hops()
def test_tool_choice_keeps_its_meaning(hop, choice):
    """https://github.com/decolua/9router/issues/4171"""
    sent = hop.forward(
        [user("Go")], tools=[hop.tool("read"), hop.tool("list")], tool_choice=tool_choice(hop.caller, choice)
    )
    if choice != "none" or offered(sent):  # offering no tools also forbids calls
        got = sent.get("tool_choice")
        got = {k: v for k, v in got.items() if k != "disable_parallel_tool_use"} if isinstance(got, dict) else got
        assert got == tool_choice(hop.provider, choice)


@hops()
def test_a_ban_on_parallel_calls_arrives_and_forces_no_call(hop):
    """https://github.com/NVIDIA-NeMo/Switchyard/pull/779"""
    ban = {"type": "auto", "disable_parallel_tool_use": True}
    fields = {"tool_choice": ban} if hop.caller == MESSAGES else {"parallel_tool_calls": False}
    sent = hop.forward([user("Go")], tools=[hop.tool("read")], **fields)
    if hop.provider == MESSAGES:
        assert sent.get("tool_choice") == ban
    else:
        assert (sent.get("parallel_tool_calls"), sent.get("tool_choice", "auto")) == (False, "auto")


@hops(caller=RESPONSES)
def test_tool_settings_are_not_sent_without_tools(hop):
    """https://github.com/openai/codex/issues/46773"""
    sent = hop.forward([user("Summarise.")], tools=[], tool_choice="auto", parallel_tool_calls=False)
    assert "tool_choice" not in sent


@hops(provider=RESPONSES)
def test_optional_tool_parameters_stay_optional_where_strict_is_the_default(hop):
    """https://github.com/BerriAI/litellm/pull/36979"""
    tool = offered(hop.forward([user("Go")], tools=[hop.tool("read")]))["read"]
    assert (tool.get("strict"), tool["parameters"]) == (False, SCHEMA)


@hops()
def test_a_strict_tool_stays_strict(hop):
    """https://github.com/NVIDIA-NeMo/Switchyard/issues/577"""
    schema = SCHEMA | {"required": ["path", "limit"], "additionalProperties": False}
    tool = offered(hop.forward([user("Go")], tools=[hop.tool("read", schema, strict=True)]))["read"]
    assert (tool.get("strict"), tool["parameters"]) == (True, schema)


@hops(caller=RESPONSES)
def test_a_hosted_tool_and_its_past_calls_do_not_break_the_conversation(hop):
    """https://github.com/openai/codex/issues/24612"""
    search = {
        "type": "web_search_call",
        "id": "ws_1",
        "status": "completed",
        "action": {"type": "search", "query": "tide times"},
    }
    history = [
        user("When is high tide?"),
        search,
        {"role": "assistant", "content": "At noon."},
        user("Note that down."),
    ]
    sent = hop.forward(history, tools=[{"type": "web_search"}, hop.tool("read")])
    assert list(offered(sent)) == ["read"]  # the caller could not run a function called web_search
    assert all(tool.get("type") != "web_search" for tool in sent["tools"])
    assert "At noon." in words(sent, "assistant")
    assert '"type"' not in words(sent, "user", "system")  # the item's JSON is not something the user said


# Parameters


@hops()
def test_an_output_schema_arrives_with_its_properties_in_order(hop):
    """https://github.com/Helicone/helicone/issues/5639 and https://github.com/maximhq/bifrost/issues/5148"""
    names = ["workings", "answer", "confidence"]
    schema = {
        "type": "object",
        "properties": {n: {"type": "string"} for n in names},
        "required": names,
        "additionalProperties": False,
    }
    named = {"name": "verdict", "strict": True, "schema": schema}
    sent = hop.forward(
        [user("Go")],
        **{
            CHAT: {"response_format": {"type": "json_schema", "json_schema": named}},
            RESPONSES: {"text": {"format": {"type": "json_schema", **named}}},
            MESSAGES: {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
        }[hop.caller],
    )
    got = (
        sent["response_format"]["json_schema"]
        if hop.provider == CHAT
        else (sent.get("text") or sent["output_config"])["format"]
    )
    assert got["schema"] == schema and list(got["schema"]["properties"]) == names
    if hop.provider != MESSAGES:  # OpenAI wants a name, and enforces the schema only when it is strict
        assert got.get("name") and got.get("strict") is True


@pytest.mark.parametrize("limit", [300, 2000])
@hops(provider=MESSAGES)
def test_reasoning_effort_fits_inside_the_callers_token_limit(hop, limit):
    """https://github.com/BerriAI/litellm/pull/38836"""
    field = "max_completion_tokens" if hop.caller == CHAT else "max_output_tokens"
    assert hop.forward([user("Go")], **effort(hop.caller), **{field: limit})["max_tokens"] == limit


@hops(provider=MESSAGES)
def test_thinking_is_not_sent_with_a_temperature_that_anthropic_refuses(hop):
    """https://github.com/theopenco/llmgateway/pull/1726"""
    sent = hop.forward([user("Go")], **effort(hop.caller), temperature=0.3)
    assert not thinks(sent) or sent.get("temperature", 1) == 1


@hops(provider=RESPONSES)
def test_a_one_token_probe_meets_the_responses_minimum(hop):
    """https://github.com/BerriAI/litellm/pull/31536"""
    assert hop.forward([user("Ping")], max_tokens=1).get("max_output_tokens") == 16


@pytest.mark.parametrize("stop", ["END", ["\n", "END"]], ids=["string", "list"])
@hops(caller=CHAT, provider=MESSAGES)
def test_stop_sequences_reach_anthropic_as_a_list_with_no_blank_entry(hop, stop):
    """https://github.com/BerriAI/litellm/issues/3286"""
    assert hop.forward([user("Go")], stop=stop).get("stop_sequences") == ["END"]


@pytest.mark.parametrize(
    "hop", [(CHAT, RESPONSES), (CHAT, MESSAGES), (RESPONSES, CHAT), (RESPONSES, MESSAGES)], indirect=True, ids="-".join
)
def test_null_means_absent(hop):
    """https://github.com/Yeachan-Heo/gajae-code/pull/4667"""
    own = {
        CHAT: "stop max_tokens max_completion_tokens response_format reasoning_effort stream_options n seed user",
        RESPONSES: "instructions max_output_tokens reasoning text include previous_response_id store",
    }[hop.caller]
    sent = hop.forward(
        [user("Go")],
        **dict.fromkeys(f"temperature top_p tools tool_choice parallel_tool_calls metadata stream {own}".split()),
    )
    if hop.provider != MESSAGES:  # OpenAI takes a null at the top level, Anthropic does not
        sent = {name: value for name, value in sent.items() if value is not None}
    assert sent == hop.forward([user("Go")])


# Content


@hops()
def test_every_system_message_arrives_and_none_as_the_assistants(hop):
    """https://github.com/diegosouzapw/OmniRoute/issues/6954"""
    later = {"role": "system" if hop.caller == MESSAGES else "developer", "content": "Rule three."}
    turns = [user("Hello"), {"role": "assistant", "content": "Hi."}, user("Go"), later]
    if hop.caller == MESSAGES:
        sent = hop.forward(turns, system=[{"type": "text", "text": "Rule one."}, {"type": "text", "text": "Rule two."}])
    else:
        opening = [{"role": "system", "content": "Rule one."}, {"role": "developer", "content": "Rule two."}]
        sent = hop.forward([*opening, *turns])
    assert "Rule one." in words(sent, "system") and "Rule two." in words(sent, "system")
    assert "Rule three." in words(sent, "system", "user")
    assert words(sent, "assistant") == "Hi."


@hops()
def test_inline_images_and_documents_arrive_as_attachments(hop):
    """https://github.com/NVIDIA-NeMo/Switchyard/issues/468 and https://github.com/jwadow/kiro-gateway/pull/165"""
    image, pdf = f"data:image/png;base64,{PNG}", f"data:application/pdf;base64,{PDF}"
    sent = hop.forward(
        [
            user(
                {
                    CHAT: [
                        {"type": "image_url", "image_url": {"url": image}},
                        {"type": "file", "file": {"filename": "a.pdf", "file_data": pdf}},
                    ],
                    RESPONSES: [
                        {"type": "input_image", "image_url": image},
                        {"type": "input_file", "filename": "a.pdf", "file_data": pdf},
                    ],
                    MESSAGES: [
                        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
                        {
                            "type": "document",
                            "source": {"type": "base64", "media_type": "application/pdf", "data": PDF},
                        },
                    ],
                }[hop.caller]
            )
        ]
    )
    assert values(sent, "image", "file") == [image, pdf]
    assert hop.provider == MESSAGES or all(p.name for p in prompt(sent) if p.kind == "file")  # OpenAI wants a filename


@hops(caller=MESSAGES)
def test_cache_markers_do_not_reach_openai_formats(hop):
    """https://github.com/BerriAI/litellm/pull/12850"""
    mark = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    result = user([{"type": "tool_result", "tool_use_id": "toolu_a", "content": "A", **mark}])
    history = [user([{"type": "text", "text": "Go", **mark}]), *hop.calls(("toolu_a", "read", {"path": "a"})), result]
    sent = hop.forward(
        history, system=[{"type": "text", "text": "Be brief.", **mark}], tools=[hop.tool("read", **mark)]
    )
    assert "cache_control" not in json.dumps(sent)
    assert words(sent).split("\n") == ["Be brief.", "Go", "A"]


@hops()
def test_half_an_emoji_in_a_tool_result_does_not_end_the_conversation(hop):
    """https://github.com/anthropics/claude-code/issues/56064"""
    history = [
        user("Go"),
        *hop.calls(("call_a", "read", {"path": "a"})),
        *hop.results(("call_a", "whole 🚂, cut \ud83d[truncated]")),
    ]
    result = words(hop.forward(history, tools=[hop.tool("read")]), "result")
    assert result.startswith("whole 🚂, cut ") and result.endswith("[truncated]")
    assert hop.provider != MESSAGES or "\ud83d" not in result  # Anthropic refuses a lone surrogate
