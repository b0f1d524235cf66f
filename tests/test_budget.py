"""`--budget` and `[budget]`: one cap for all of a user's gateways."""

import json
import re
import time
import tomllib

import pytest

from harness import CHAT, FORMATS, MESSAGES, RESPONSES, eventually
from laptop import PRICES, usual_reply
from team import at_once, key, secret

PAIR = ["--capable", "vllm/big", "--efficient", "vllm/small"]


@pytest.fixture
def provider(laptop):
    return laptop.provider()


@pytest.fixture
def big(provider):
    return ["--model", "vllm/big", "--base-url", provider.url, *PRICES[:2]]


def calls(provider):
    return [seen.body["model"] for seen in provider.seen if seen.raw]


def answered(gateway, **options):
    """How many requests in a row get an answer."""
    return next(count for count in range(100) if gateway.ask(**options).status_code != 200)


def capable_first(provider, more="", small=50):
    return f"""
        schema_version = 1
        llm_clients.p = {{ format = "openai_chat", base_url = "{provider.url}/v1" }}
        targets.big = {{ id = "big", llm_client = "p", price = {{ input = 500, output = 500 }} }}
        targets.small = {{ id = "small", llm_client = "p", price = {{ input = {small}, output = {small} }} }}
        [routes.auto]
        id = "auto"
        type = "stage_router"
        picker = "capable_first"
        confidence_threshold = 0.5
        capable_target = "big"
        efficient_target = "small"
        {more}
    """


def write(laptop, text):
    (laptop.home / "routes.toml").write_text(text)
    return ["--config", "routes.toml"]


def test_three_launches_at_once_stay_within_one_budget(laptop, provider):
    def slowly(seen):
        time.sleep(0.05)
        return usual_reply(seen)

    flags = ["--model", "vllm/small", "--base-url", provider.url, *PRICES[2:], "--budget", "0.40/day"]
    launches = at_once(3, lambda _: laptop.launch(*flags))
    provider.responder = slowly
    counts = at_once(9, lambda number: answered(launches[number % 3]))
    summaries = [launch.end() for launch in launches]
    assert 38 <= sum(counts) == len(calls(provider)) <= 40
    assert laptop.spent()["cost_usd"] == pytest.approx(sum(counts) * 0.01)
    assert all(f"${sum(counts) * 0.01:.4f} of the budget of $0.40 a day is spent." in it for it in summaries)


@pytest.mark.parametrize("period", ["day", "week", "month"])
def test_it_outlasts_a_gateway_that_is_killed(laptop, big, period):
    first = laptop.serve(*big, "--budget", f"0.35/{period}")
    assert answered(first) == 3
    first.process.kill()
    assert answered(laptop.serve(*big, "--budget", f"0.35/{period}")) == 0
    assert answered(laptop.serve(*big, "--budget", f"0.55/{period}")) == 2


def test_a_gateway_without_the_flag_counts_against_it(laptop, big):
    capped, free = laptop.serve(*big, "--budget", "0.35/day"), laptop.serve(*big)
    assert [it.ask().status_code for it in (capped, free, free, free)] == [200] * 4

    def left():
        return re.search(r"has \$(\S+) left", capped.ask(system="word " * 10_000).text)[1]

    eventually(lambda: left() == "0.0000")
    assert capped.ask().status_code == 429


def test_what_keys_have_spent_counts_and_all_keys_share_it(laptop, provider):
    config = write(laptop, capable_first(provider, key("ann") + key("bob")))
    ann, bob = ({"x-api-key": secret(name)} for name in ("ann", "bob"))
    earlier = laptop.serve(*config)
    assert earlier.ask(ann).status_code == 200
    earlier.end()
    gateway = laptop.serve(*config, "--budget", "0.135/day")
    assert (answered(gateway, headers=bob), answered(gateway, headers=ann)) == (3, 0)


def test_near_the_cap_it_moves_to_the_efficient_model_and_says_so(laptop, provider):
    flags = [*write(laptop, capable_first(provider)), "--budget", "1.105/day"]
    launch = laptop.launch(*flags)
    replies = [launch.ask() for _ in range(11)]
    assert calls(provider) == ["big"] * 9 + ["small"] * 2
    assert "the budget is running low: $0.2" in " ".join(replies[9].headers.values())
    eventually(lambda: "the budget is running low" in laptop.run("status").stdout)
    assert "Requests that went to the cheaper model as it ran low: 2." in launch.end()
    assert "warning: $0.9200 of the budget of $1.105 a day is spent." in laptop.launch(*flags).end()
    budget = json.loads(laptop.launch(*flags, "--json").end())["budget"]
    assert budget == {"usd": 1.105, "period": "day", "spent_usd": 0.92, "is_low": True, "moved_requests": 0}


def test_a_condition_outranks_the_move(laptop, provider):
    more = """
        when = [{ header = { x-task = "hard" }, target = "big" }, { header = { x-task = "easy" }, target = "free" }]
        [targets.free]
        id = "free"
        llm_client = "p"
        price = { input = 0, output = 0 }
        [budget]
        usd = 0.115
        period = "day"
        low_below = 1
    """
    gateway = laptop.serve(*write(laptop, capable_first(provider, more)))
    tasks = ["hard", "usual", "easy", "usual", "hard", "easy"]
    assert [gateway.ask({"x-task": task}).status_code for task in tasks] == [200, 200, 200, 429, 429, 200]
    assert calls(provider) == ["big", "small", "free", "free"]


def test_a_high_output_limit_is_lowered_and_leaves_room_for_other_agents(laptop, provider, big):
    assert laptop.serve(*big, "--budget", "3/day").ask(max_tokens=32_000).status_code == 200
    assert 2_800 < provider.seen[0].body["max_tokens"] < 3_000


def test_a_free_model_goes_on_past_the_cap(laptop, provider, big):
    assert laptop.serve(*big).ask().status_code == 200
    gateway = laptop.serve(*write(laptop, capable_first(provider, small=0)), "--budget", "0.05/day")
    eventually(lambda: laptop.spent()["calls"])
    assert [gateway.ask().status_code for _ in range(3)] == [200] * 3
    assert calls(provider) == ["big"] + ["small"] * 3


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("fmt", FORMATS)
def test_the_refusal_says_why_and_is_not_to_be_retried(laptop, provider, big, fmt, stream):
    reply = laptop.serve(*big, "--budget", "0.01/week").ask(fmt=fmt, stream=stream)
    assert (reply.status_code, reply.headers["x-should-retry"], calls(provider)) == (429, "false", [])
    message = reply.json()["error"]["message"]
    assert re.match(r"Switchyard's budget, \$0.01 a week, has \$0.0100 left until \d{4}-.* raise `--budget`", message)


@pytest.mark.parametrize(
    ("agent", "fmt", "status"),
    [("claude-cli/2.1.358", MESSAGES, 402), ("codex_exec/0.177.3", RESPONSES, 400), ("opencode/1.19.5", CHAT, 400)],
)
def test_agents_that_would_misread_a_429_get_another_status(laptop, big, agent, fmt, status):
    reply = laptop.serve(*big, "--budget", "0.01/day").ask({"user-agent": agent}, fmt)
    assert (reply.status_code, "Switchyard's budget" in reply.text) == (status, True)


def test_the_flag_outranks_the_file_also_after_a_reload(laptop, provider):
    config = capable_first(provider, '[budget]\nusd = 50\nperiod = "month"\nlow_below = 0\n')
    gateway = laptop.serve(*write(laptop, config), "--budget", "0.25/day")
    write(laptop, config.replace('id = "auto"', 'id = "renamed"'))
    eventually(lambda: "renamed" in gateway.http.get("/v1/models").text)
    answered(gateway, model="renamed")
    # Without `low_below`, the efficient model is only the fallback of one that cannot be paid for.
    assert calls(provider) == ["big"] * 2 + ["small"] * 4


def test_a_model_without_a_price_is_refused_at_the_start(laptop):
    flags = ["serve", "--dry-run", *PAIR, *PRICES[:2], "--budget", "20/day"]
    done = laptop.run(*flags)
    assert done.returncode == 1
    assert "`small` has no price" in done.stderr and "--price small=0/0" in done.stderr
    assert laptop.run(*flags, "--price", "small=0/0").returncode == 0


def test_a_key_cannot_have_a_budget_besides(laptop, provider):
    config = write(laptop, capable_first(provider, key("ann", 'budget_usd = 5\nbudget_period = "day"')))
    assert "a budget of its own" in laptop.run("serve", "--dry-run", *config, "--budget", "1/day").stderr


@pytest.mark.parametrize(
    ("typed", "usd", "period"),
    [
        ("20/day", 20, "day"),
        ("$20/Day", 20, "day"),
        (" 20$ / WEEK ", 20, "week"),
        ("0.40/d", 0.4, "day"),
        (".5/w", 0.5, "week"),
        ("1,000.50/mo", 1000.5, "month"),
        ("US$ 20 a month", 20, "month"),
        ("20 dollars per day", 20, "day"),
        ("20usd/daily", 20, "day"),
    ],
)
def test_an_amount_is_read_as_people_type_it(laptop, typed, usd, period):
    done = laptop.run("init", "-", *PAIR, *PRICES, "--budget", typed)
    assert tomllib.loads(done.stdout)["budget"] == {"usd": usd, "period": period}, done.stderr


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("20", "add the period: `20/day`"),
        ("20/", "add the period"),
        ("20/year", "day, week or month"),
        ("20/2day", "day, week or month"),
        ("2k/month", "day, week or month"),
        ("1m", "day, week or month"),
        ("0,40/day", "a point before the cents"),
        ("0,400/day", "a point before the cents"),
        ("1.000,50/month", "a point before the cents"),
        ("1.2.3/day", "a point before the cents"),
        ("-5/day", "not negative"),
        ("€20/day", "US dollars"),
        ("nan/day", "start with the dollars"),
        ("", "start with the dollars"),
        ("/day", "a shell drops"),
        ("bash.40/day", "a shell drops"),
        ("9" * 12 + "/day", "from 0 to 100000000"),
        ("9" * 400 + "/day", "from 0 to 100000000"),
    ],
)
def test_any_other_amount_gets_advice(laptop, typed, said):
    done = laptop.run("serve", "--dry-run", *PAIR, *PRICES, "--budget", typed)
    assert done.returncode != 0 and said in done.stderr, done.stderr


def test_what_a_shell_leaves_of_twenty_dollars_gets_a_warning(laptop, big):
    assert "a shell drops an unquoted `$`" in laptop.launch(*big, "--budget", "0/day").end()


def test_a_launch_at_the_cap_does_not_promise_the_cheaper_model(laptop, big):
    assert laptop.serve(*big).ask().status_code == 200
    eventually(lambda: laptop.spent()["calls"])
    assert "Only models that cost nothing" in laptop.launch(*big, "--budget", "0.05/day").end()
    assert "go to the cheaper model" in laptop.launch(*big, "--budget", "0.11/day").end()


@pytest.mark.parametrize(("agent", "status"), [("aider", 400), ("exec", 429)])
def test_aider_is_refused_in_a_way_that_it_does_not_retry(laptop, big, agent, status):
    (laptop.home / "aider").symlink_to("claude")
    reply = laptop.launch(*big, "--budget", "0.01/day", "--", "aider", agent=agent).ask(fmt=FORMATS[0])
    assert (reply.status_code, "Switchyard's budget" in reply.text) == (status, True)
