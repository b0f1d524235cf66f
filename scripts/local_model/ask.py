"""Asks llama.cpp one question through the gateway, with the official SDKs, in each format and mode."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import anthropic
import command_line
import httpx2
import openai
from servers import llama

from harness import CHAT, MESSAGES, RESPONSES, Gateway, passthrough_config

# llama.cpp speaks all three formats, but the OpenAI SDK cannot read its Responses stream.
ROUTE = f"to-{CHAT}"
QUESTION: list = [{"role": "user", "content": "What is the capital of France?"}]
ANSWER = "Paris"
MAX_TOKENS = 32


class Answer(NamedTuple):
    text: str
    input_tokens: int  # with the cached ones
    output_tokens: int


def options(url: str) -> dict:
    http = httpx2.Client(trust_env=False)  # no proxy on the way to loopback
    return {"base_url": url, "api_key": Gateway.CLIENT_KEY, "max_retries": 0, "timeout": 120, "http_client": http}


def ask_chat(url: str, stream: bool) -> Answer:
    api = openai.OpenAI(**options(f"{url}/v1")).chat.completions
    request: dict = {"model": ROUTE, "messages": QUESTION, "max_tokens": MAX_TOKENS}
    if stream:
        chunks = list(api.create(stream=True, stream_options={"include_usage": True}, **request))
        text = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
        usage = chunks[-1].usage
    else:
        reply = api.create(**request)
        text, usage = reply.choices[0].message.content, reply.usage
    return Answer(text, usage.prompt_tokens, usage.completion_tokens)


def ask_responses(url: str, stream: bool) -> Answer:
    api = openai.OpenAI(**options(f"{url}/v1")).responses
    request: dict = {"model": ROUTE, "input": QUESTION, "max_output_tokens": MAX_TOKENS}
    if stream:
        with api.stream(**request) as opened:
            events: list = list(opened)
        text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
        usage = events[-1].response.usage
    else:
        reply = api.create(**request)
        text, usage = reply.output_text, reply.usage
    return Answer(text, usage.input_tokens, usage.output_tokens)


def ask_messages(url: str, stream: bool) -> Answer:
    api = anthropic.Anthropic(**options(url)).messages
    request: dict = {"model": ROUTE, "messages": QUESTION, "max_tokens": MAX_TOKENS}
    if stream:
        with api.stream(**request) as opened:
            reply = opened.get_final_message()
    else:
        reply = api.create(**request)
    usage = reply.usage
    cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    text = "".join(block.text for block in reply.content if block.type == "text")
    return Answer(text, usage.input_tokens + cached, usage.output_tokens)


def main(command: str, server: Path, model: Path) -> bool:
    """Whether each answer is right, and has the text and counts that llama.cpp gives without a gateway."""
    verdicts = []
    with (
        llama(server, model, "--ctx-size", "4096", "--parallel", "1") as url,
        closing(Gateway(command, passthrough_config(url))) as gateway,
    ):
        ask_chat(url, stream=False)  # fills the prompt cache, so that every later answer is computed alike
        direct = ask_chat(url, stream=False)
        print(f"{'no gateway':35} {direct}")
        for fmt, ask in {CHAT: ask_chat, RESPONSES: ask_responses, MESSAGES: ask_messages}.items():
            for mode in ("buffered", "streamed"):
                answer = ask(gateway.url, mode == "streamed")
                verdicts.append(answer == direct and ANSWER in answer.text)
                print(f"{fmt:19} {mode} {'ok' if verdicts[-1] else 'FAILED':6} {answer}", flush=True)
    print(f"{verdicts.count(True)} passed, {verdicts.count(False)} failed")
    return all(verdicts)


if __name__ == "__main__":
    command_line.run(main, __doc__, "a GGUF file")
