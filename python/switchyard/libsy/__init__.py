"""Routing algorithms that pick a model for each request, and leave the calls to you.

>>> for step in algorithms.passthrough("small").run_stream({"messages": [{"role": "user", "content": "Hi"}]}):
...     match step:
...         case Step.CallLlm(call):
...             call.respond(LlmResponse.Agg({"content": "Hello"}))
...         case Step.ReturnToAgent(Response(LlmResponse.Agg(reply), served_model)):
...             print(served_model, reply["content"])
small [{'type': 'text', 'text': 'Hello'}]
"""

from . import algorithms
from .algorithm import Algorithm, Driver
from .envelope import LlmResponse, Request, Response
from .step import CallLlmRequest, Decision, Step

__all__ = [
    "Algorithm",
    "CallLlmRequest",
    "Decision",
    "Driver",
    "LlmResponse",
    "Request",
    "Response",
    "Step",
    "algorithms",
]
