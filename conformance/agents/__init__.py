"""Claude Code, Codex and opencode, run through the gateway."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.workbench")
