"""What the gateway does when a provider, a caller or the machine misbehaves.

Three rules cover most of it. A failure is reported in the caller's own format and never looks like success.
Another attempt is made only while the caller has seen no content. Nothing waits or grows without a bound.

Keys that NeMo Switchyard 0.3.0 lacks appear only in the tests that need them:

    [server]                 max_body_bytes (64 MiB), max_event_bytes (32 MiB), keepalive_ms (10000)
    [llm_clients.X]          connect_timeout_ms, idle_timeout_ms
    [llm_clients.X.breaker]  failures (5), cooldown_ms (10000)
    [routes.X]               fallbacks, on a passthrough route
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.callers")
