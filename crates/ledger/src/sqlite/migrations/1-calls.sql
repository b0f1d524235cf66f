-- Version 1 of the ledger. docs/ledger.md describes the columns.

CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    time_ms INTEGER NOT NULL,
    request INTEGER NOT NULL,
    key TEXT,
    conversation TEXT,
    agent TEXT,
    route TEXT NOT NULL,
    target TEXT NOT NULL,
    model TEXT NOT NULL,
    purpose TEXT NOT NULL,
    reason TEXT,
    status INTEGER NOT NULL,
    error TEXT,
    first_content_ms INTEGER,
    duration_ms INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    reasoning_tokens INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    cost_usd REAL,
    estimated_savings_usd REAL,
    miss_cause TEXT,
    miss_message INTEGER,
    miss_tokens INTEGER,
    miss_cost_usd REAL,
    prompt TEXT
) STRICT;

CREATE INDEX calls_by_conversation ON calls (conversation) WHERE conversation IS NOT NULL;

-- The sums of `calls` for each hour since 1970, along one dimension at a time, so that the table
-- grows with the number of names and not with their combinations.
CREATE TABLE totals (
    dimension TEXT NOT NULL,
    name TEXT NOT NULL,
    hour INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost_usd REAL,
    unpriced_calls INTEGER NOT NULL,
    estimated_calls INTEGER NOT NULL,
    estimated_savings_usd REAL,
    cache_misses INTEGER NOT NULL,
    cache_miss_cost_usd REAL,
    duration_ms INTEGER NOT NULL,
    PRIMARY KEY (dimension, name, hour)
) STRICT, WITHOUT ROWID;
