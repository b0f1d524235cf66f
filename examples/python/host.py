"""A host that routes a Chat request with Switchyard, and makes the calls itself with the official SDKs."""

import asyncio
import sys
from collections.abc import AsyncIterator
from typing import Any

from anthropic import AsyncAnthropic
from openai import AsyncOpenAI

from switchyard import translation
from switchyard.libsy import CallLlmRequest, Step, algorithms
from switchyard.types import Format, Json

TARGETS: dict[str, tuple[Format, str]] = {
    "big": ("anthropic_messages", "claude-opus-4-8"),
    "small": ("openai_chat", "gpt-5-mini"),
}
ROUTER = algorithms.auto(capable_target="big", efficient_target="small")


async def answer(call: CallLlmRequest) -> None:
    """Tries each candidate in turn."""
    for target in call.candidates:
        format, model = TARGETS[target]
        sent = translation.encode_request(format, call.request, model=model)
        create = AsyncOpenAI().chat.completions.create if format == "openai_chat" else AsyncAnthropic().messages.create
        try:
            stream: Any = await create(**sent.json(), extra_headers=sent.headers)
        except Exception as error:
            if target == call.candidates[-1]:
                call.fail(error)
        else:
            events = (event.to_dict() async for event in stream)
            return call.respond(translation.decode_stream(format, events, sent.context), served_model=target)


async def chat(body: Json) -> AsyncIterator[Json]:
    """The Chat events that answer `body`, whichever provider writes them."""
    request = translation.decode_request("openai_chat", body | {"stream": True})
    async for step in ROUTER.run_stream(request):
        match step:
            case Step.Decision(decision):
                print(f"{decision.model}: {decision.reason}", file=sys.stderr)
            case Step.CallLlm(call):
                await answer(call)
            case Step.ReturnToAgent(response):
                async for event in translation.encode_stream("openai_chat", response, translation.context_for(request)):
                    yield event


async def main(prompt: str) -> None:
    async for event in chat({"model": "auto", "messages": [{"role": "user", "content": prompt}]}):
        print(event)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
