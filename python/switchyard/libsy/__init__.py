"""Routing algorithms that pick a model for each request, and leave the calls to you.

>>> def call_model(target, request):
...     return {"content": f"Hello from {target}"}
>>> router = algorithms.auto(capable_target="big", efficient_target="small")
>>> router.run_sync({"messages": [{"role": "user", "content": "Hi"}]}, call_model).text_sync()
'Hello from small'
"""

from . import algorithms
from ._calls import Decided
from ._draft import Draft
from ._judges import TaskJudge, TierJudge
from ._redis_store import RedisStore
from ._store import MemoryStore, Store
from .algorithm import Algorithm, Driver
from .envelope import LlmResponse, Request, Response
from .step import CallLlmRequest, Decision, Step

__all__ = [
    "Algorithm",
    "CallLlmRequest",
    "Decided",
    "Decision",
    "Draft",
    "Driver",
    "LlmResponse",
    "MemoryStore",
    "RedisStore",
    "Request",
    "Response",
    "Step",
    "Store",
    "TaskJudge",
    "TierJudge",
    "algorithms",
]
