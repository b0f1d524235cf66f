"""The formats and modes that a fault is tried in."""

import pytest

from harness import CHAT, FORMATS, MESSAGES, RESPONSES

NEXT = {CHAT: RESPONSES, RESPONSES: MESSAGES, MESSAGES: CHAT}

every_format = pytest.mark.parametrize("fmt", FORMATS)
every_pair = pytest.mark.parametrize(("caller", "origin"), [(a, b) for a in FORMATS for b in FORMATS])
# Each format once on each side of a translation, and one hop without translation.
some_pairs = pytest.mark.parametrize(("caller", "origin"), [*NEXT.items(), (CHAT, CHAT)])
both_modes = pytest.mark.parametrize("stream", [False, True], ids=["buffered", "streamed"])
