"""An algorithm of your own, in which the small model answers unless it is unsure.

python examples/python/algorithm.py examples/algorithm/cascade.toml "What is the capital of France?"
"""

import sys

from openai import OpenAI

import switchyard
from switchyard.libsy import Algorithm, Decision, Driver, LlmResponse, Request, Response


class Cascade(Algorithm):
    async def route(self, driver: Driver, request: Request) -> Response:
        first_try = Request(request.llm_request, request.metadata)
        first_try.llm_request["messages"].append({"role": "user", "content": "If you are in doubt, say only: UNSURE"})
        draft = await driver.call(first_try, "small")
        reply = LlmResponse.Agg(await draft.llm_response.into_agg())

        if (await reply.text()).startswith("UNSURE"):
            return await driver.answer(request, Decision("big", "the small model is unsure"))
        driver.decide(Decision("small", "the small model is sure"))
        return Response(reply, draft.served_model)


if __name__ == "__main__":
    with switchyard.Server(sys.argv[1], algorithms={"cascade": Cascade()}) as server:
        client = OpenAI(base_url=server.base_url, api_key="unused")
        answer = client.chat.completions.create(model="cascade", messages=[{"role": "user", "content": sys.argv[2]}])
        print(f"{answer.model}: {answer.choices[0].message.content}")
