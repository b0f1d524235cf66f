"""Black-box test kit: a gateway process, a scripted provider, and the official SDKs as judges."""

from .gateway import NO_METADATA_SERVICE, Gateway, passthrough_config
from .ports import free_port
from .readers import Reply, read, sse_events
from .rules import violations
from .upstream import Cut, Pause, Script, Seen, Upstream
from .waiting import eventually, wait_if_midnight_is_near
from .wire import CHAT, FORMATS, MESSAGES, PATHS, RESPONSES, Turn, answer, ask, buffered, events, sse

__all__ = [
    "CHAT",
    "FORMATS",
    "MESSAGES",
    "NO_METADATA_SERVICE",
    "PATHS",
    "RESPONSES",
    "Cut",
    "Gateway",
    "Pause",
    "Reply",
    "Script",
    "Seen",
    "Turn",
    "Upstream",
    "answer",
    "ask",
    "buffered",
    "events",
    "eventually",
    "free_port",
    "passthrough_config",
    "read",
    "sse",
    "sse_events",
    "violations",
    "wait_if_midnight_is_near",
]
