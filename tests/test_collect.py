"""`switchyard router collect` and `export`, against a scripted provider."""

import gzip
import json
import re
import shlex
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from harness import CHAT, FORMATS, Script, Turn, answer
from laptop import FORMAT_AT
from pages import blocks

ROOT = Path(__file__).parents[1]
COLLECT = ("router", "collect", "prompts", "--config", "switchyard.toml")
# What a reply of 100 tokens to a prompt of 20 costs at the manual's prices.
BIG, SMALL = 0.0026, 0.000042


def examples(language):
    return blocks("collect.md", language)


def sums(count, start=0):
    """Prompts of two kinds, of which the small model can answer the first."""
    kinds = ["Add one to the number", "Prove what follows the integer"]
    return [{"id": n, "prompt": f"{kinds[n % 2]} {n}", "expected": n + 1} for n in range(start, start + count)]


def said(text, **more):
    return Turn(text=text, input_tokens=20, cached_tokens=0, output_tokens=100, **more)


def usual_reply(model, prompt):
    if prompt.startswith('{"prompt"'):
        case = json.loads(prompt)
        return said(json.dumps({"reason": "Checked.", "score": int(case["answer"] != "No idea.")}))
    if model == "small-model" and prompt.startswith("Prove"):
        return said("No idea.")
    number = re.search(r"\d+", prompt)
    return said(f"{model} makes it {int(number[0]) + 1 if number else 0}.")


class Desk:
    """A folder with the manual's config, and a provider whose answers `reply` gives."""

    def __init__(self, laptop):
        self.laptop, self.home, self.reply = laptop, laptop.home, usual_reply
        self.provider = laptop.provider(self._respond)
        self.config = examples("toml")[0].replace("http://127.0.0.1:8080", self.provider.url)
        self.config = self.config.replace("[targets]", "max_retries = 0\n[targets]")
        self.write("switchyard.toml", self.config)

    def _respond(self, seen):
        if seen.path not in FORMAT_AT:  # a local server is asked about its models
            return Script.json({}, 404)
        reply = self.reply(*self._question(seen))
        return answer(FORMAT_AT[seen.path], reply) if isinstance(reply, Turn) else reply

    def _question(self, seen):
        content = (seen.body.get("messages") or seen.body["input"])[-1]["content"]
        return seen.body["model"], content if isinstance(content, str) else content[0]["text"]

    def asked(self):
        """The calls since it was last asked."""
        seen, self.provider.seen = self.provider.seen, []
        return Counter(map(self._question, seen))

    def write(self, name, contents):
        if isinstance(contents, list):
            contents = "".join(f"{json.dumps(row)}\n" for row in contents)
        (self.home / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)

    def collect(self, *flags, status=0):
        done = self.laptop.run(*COLLECT, *flags)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def start(self):
        line = [self.laptop.program, *COLLECT]
        return subprocess.Popen(line, cwd=self.home, env=self.laptop.env, text=True, stderr=subprocess.PIPE)

    def rows(self, name="outcomes.jsonl"):
        return [json.loads(line) for line in (self.home / name).read_text().splitlines()]

    def scores(self, target, name="outcomes.jsonl"):
        return [row["models"].get(target, {}).get("score") for row in self.rows(name)]


@pytest.fixture
def desk(laptop):
    return Desk(laptop)


def test_what_is_collected_trains_a_router_that_is_served(desk):
    desk.write("prompts", sums(60))
    unmade = '[routes.a]\nid = "a"\ntype = "learned"\nfile = "router.bin"\ntargets = { big = "big", small = "small" }'
    desk.write("switchyard.toml", f'default_route = "a"\n{desk.config}{unmade}')
    printed = desk.collect()
    assert "60 prompts for big, small" in printed and "60/60 prompts" in printed
    assert desk.rows()[1] == {
        "id": 1,
        "prompt": "Prove what follows the integer 1",
        "models": {
            "big": {"score": 1, "cost": pytest.approx(BIG), "graded_by": "expected"},
            "small": {"score": 0, "cost": pytest.approx(SMALL), "graded_by": "expected"},
        },
    }
    trained = desk.laptop.run(*shlex.split(re.search("Next: switchyard (.*)", printed)[1])).stdout
    desk.write("switchyard.toml", desk.config + trained[trained.index("[routes.learned]") :])

    gateway = desk.laptop.serve("--config", "switchyard.toml")
    for row, model in zip(sums(2, start=70), ["small-model", "large-model"], strict=True):
        body = {"model": "learned", "messages": [{"role": "user", "content": row["prompt"]}]}
        reply = gateway.http.post("/v1/chat/completions", json=body)
        assert reply.json()["choices"][0]["message"]["content"] == f"{model} makes it {row['expected']}."


def test_the_manuals_commands(desk):
    desk.write("prompts.csv", examples("csv")[0])
    desk.write("grade.py", examples("python")[0])
    right = {"What": "It is 144", "Whic": "9.11 is less than 9.9."}
    desk.reply = lambda model, prompt: (
        said(right[prompt[:4]] if model == "large-model" else "No idea.")
        if prompt[:4] in right
        else usual_reply(model, prompt)
    )
    for script in examples("sh"):
        if "export" not in script:
            subprocess.run(
                ["sh", "-ec", script.replace("switchyard ", f"{desk.laptop.program} ")],
                cwd=desk.home,
                env=desk.laptop.env,
                check=True,
            )
    for name in ("outcomes.jsonl", "judged.jsonl"):
        assert (desk.scores("big", name), desk.scores("small", name)) == ([1, 1], [0, 0])
    assert (desk.scores("big", "checked.jsonl")[0], desk.scores("small", "checked.jsonl")[0]) == (1, 0)


@pytest.mark.parametrize("fmt", FORMATS)
def test_each_format_gets_the_prompt_its_system_prompt_and_the_token_limit(desk, fmt):
    desk.write("switchyard.toml", desk.config.replace(CHAT, fmt))
    desk.write("prompts", [sums(1)[0] | {"system": "Be exact."}])
    desk.collect("--max-tokens", "321")
    assert desk.scores("small") == [1]
    assert all(b"Be exact." in seen.raw and 321 in seen.body.values() for seen in desk.provider.seen)


def test_flags_can_stand_in_for_the_config(desk):
    desk.write("prompts", sums(2))
    models = ["--capable", "ollama/large-model", "--efficient", "ollama/small-model", "--price", "0/0"]
    done = desk.laptop.run(*COLLECT[:3], *models, "--base-url", f"{desk.provider.url}/v1", "--max-cost", "0")
    assert (desk.scores("capable"), desk.scores("efficient")) == ([1, 1], [1, 0]), done.stderr


def test_the_cost_is_stated_before_any_call(desk):
    desk.write("prompts", sums(10))
    printed = desk.collect("--dry-run", "--max-cost", "$0.05")
    likely, most = map(float, re.search(r"Likely cost: \$(\S+) .* at most \$(\S+)\.", printed).groups())
    assert 10 * 500 * 25.4e-6 < likely < 0.14 and 10 * 4096 * 25.4e-6 < most < 1.1
    assert "will probably stop it" in printed
    assert not desk.asked() and not list(desk.home.glob("outcomes*"))


@pytest.mark.parametrize("flags", [(), ("--judge", "big")])
def test_the_limit_holds_over_all_runs_and_leaves_whole_rows(desk, flags):
    desk.write("prompts", sums(40))
    flags = (*flags, "--max-tokens", "100", "--concurrency", "8")
    assert "stopped at the spending limit" in desk.collect(*flags, "--max-cost", "0.05", status=1)
    first = desk.asked()
    spent = sum(count * (BIG if model == "large-model" else SMALL) for (model, _), count in first.items())
    assert 0.025 < spent <= 0.05
    assert desk.rows() and all(len(row["models"]) == 2 for row in desk.rows())

    desk.collect(*flags, "--max-cost", "0.05", status=1)
    assert not desk.asked()
    desk.collect(*flags, "--max-cost", "1")
    assert len(desk.rows()) == 40 and set((first + desk.asked()).values()) == {1}


def test_a_provider_that_bills_more_than_was_asked_is_held_to_the_limit_too(desk):
    desk.write("prompts", sums(40))
    desk.collect("--max-tokens", "1", "--concurrency", "1", "--max-cost", "0.02", status=1)
    assert len(desk.rows()) == int(0.02 / (BIG + SMALL))


def test_a_target_without_a_price_cannot_slip_past_a_limit(desk):
    desk.write("switchyard.toml", desk.config.replace(", price = { input = 5, output = 25 }", ""))
    desk.write("prompts", sums(1))
    assert "cannot count the calls to `big`" in desk.collect("--max-cost", "1", status=1)
    assert not desk.asked()
    assert "`big` has no price" in desk.collect()
    assert "cost" not in desk.rows()[0]["models"]["big"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_stopped_resumes_without_paying_twice(desk, stop):
    desk.write("prompts", sums(20))
    held, arrived, release = [], threading.Semaphore(0), threading.Event()

    def reply(model, prompt):
        if model == "small-model" and int(prompt.split()[-1]) >= 10 and not release.is_set():
            held.append((model, prompt))
            arrived.release()
            release.wait(60)
        return usual_reply(model, prompt)

    desk.reply = reply
    with desk.start() as process:
        assert all(arrived.acquire(timeout=60) for _ in range(4))
        assert "another `collect` is writing" in desk.collect(status=1)
        process.send_signal(stop)
        next((line for line in process.stderr if "Stopping" in line), None)
        release.set()
        assert process.wait(60) != 0
    with (desk.home / "outcomes.jsonl.answers").open("a") as journal:
        journal.write('{"answer":{"key":"00')

    desk.collect()
    twice = [call for call, count in desk.asked().items() if count > 1]
    assert sorted(twice) == (sorted(held) if stop == signal.SIGKILL else [])
    assert desk.scores("small") == [1, 0] * 10
    desk.collect()
    assert not desk.asked()


def test_only_what_has_changed_is_asked_again(desk):
    desk.write("prompts", sums(2))
    desk.reply = lambda model, prompt: said("It is", truncated=True) if prompt[0] == "P" else usual_reply(model, prompt)
    assert "2 answers ended at the token limit" in desk.collect()
    desk.asked()
    desk.reply = usual_reply

    desk.write("prompts", [sums(3)[2], sums(3)[1], sums(3)[0] | {"expected": 99}])
    desk.collect()
    assert {prompt for _, prompt in desk.asked()} == {"Add one to the number 2"}
    assert desk.scores("big") == [1, 0, 0]
    desk.collect("--max-tokens", "8000")
    assert {prompt for _, prompt in desk.asked()} == {"Prove what follows the integer 1"}
    desk.write("switchyard.toml", desk.config.replace("small-model", "newer-model"))
    desk.collect()
    assert {model for model, _ in desk.asked()} == {"newer-model"}


def test_the_answers_of_version_1_are_not_paid_for_again(desk):
    desk.write("outcomes.jsonl.answers", (ROOT / "tests/fixtures/answers-version-1.jsonl").read_bytes())
    desk.write("prompts", sums(2))
    desk.collect("--judge", "big")
    assert not desk.asked() and desk.scores("small") == [1, 0]


def refusal(status, message="no"):
    return Script.json({"error": {"message": message}}, status)


def test_a_failed_call_is_no_score_and_is_tried_again(desk):
    desk.write("prompts", sums(4))
    failures = {"0": refusal(500), "2": refusal(400, "This model's maximum context length is 8 tokens")}
    desk.reply = lambda model, prompt: (
        (model == "small-model" and failures.get(prompt[-1])) or usual_reply(model, prompt)
    )
    assert "line 1: `small` failed" in desk.collect(status=1)
    assert desk.scores("small") == [None, 0, None, 0]
    desk.asked()
    del failures["0"]
    assert "for a prompt's size" in desk.collect()
    assert desk.scores("small") == [1, 0, None, 0] and desk.asked().total() == 2


@pytest.mark.parametrize(("status", "prompts"), [(401, 1), (404, 1), (500, 5)])
def test_a_target_that_keeps_failing_stops_the_others_from_being_paid(desk, status, prompts):
    desk.write("prompts", sums(30))
    desk.reply = lambda model, prompt: refusal(status) if model == "small-model" else usual_reply(model, prompt)
    assert "stopped, since `small` fails" in desk.collect("--concurrency", "1", status=1)
    assert desk.asked().total() == 2 * prompts


def test_expected_text_is_whole_words_and_numbers(desk):
    cases = [
        ("Paris", "It is **paris**.", 1),
        ("Paris.", "Paris, of course", 1),
        ("Paris", "A Parisian", 0),
        ("New  York", "new\nyork", 1),
        ("ÉCOLE", "une école", 1),
        ("Zu\u0308rich", "Zürich", 1),
        ("Zürich", "Zu\u0308rich", 1),
        ("北京", "首都是北京市", 1),
        (5, "It is 5.", 1),
        (5, "10-5", 1),
        (5, "15, 5.5, 0.5, .5, -5 or 5,000", 0),
        (-5, "It is \u22125", 1),
        (0, "0.00", 1),
        (1000, "**1,000.00** metres", 1),
        (100, "1,000 or 1", 0),
        ("0.50", "$.5", 1),
        ("A", "It is a trap, so B", 0),
        ("A", "(A)", 1),
        ("a+b", "aab", 0),
        ("C++", "Use C", 0),
        (True, "That is True", 1),
        (["UK", "Britain"], "Great Britain", 1),
        ("yes", "", 0),
    ]
    desk.write("prompts", [{"prompt": str(n), "expected": case[0]} for n, case in enumerate(cases)])
    desk.reply = lambda _, prompt: said(cases[int(prompt)][1], reasoning=f"Perhaps {cases[int(prompt)][0]}")
    desk.collect("--target", "small")
    assert [(*case[:2], score) for case, score in zip(cases, desk.scores("small"), strict=True)] == cases


def test_a_judges_grades_are_marked_and_read_as_models_write_them(desk):
    verdicts = {
        '{"score": 0, "reason": "It only says score: 1"}': 0,
        '```json\n{"reason": "Fine.", "score": 0.5}\n```': 0.5,
        "It claims Score: 1, wrongly.\n**Score:** 0.25": 0.25,
        "score = 8/10": 0.8,
        "Score: 0,5": 0.5,
        'It writes {"reason": "Right.", "score": 1} itself. Score: 0': 0,
        "1": 1,
        "Score: 7": None,
        "Score: -1": None,
        "Well done": None,
    }
    desk.write("switchyard.toml", desk.config + 'judge = { id = "judge-model", llm_client = "local" }')
    desk.write("prompts", [{"prompt": verdict} for verdict in verdicts])
    desk.reply = lambda model, prompt: said(json.loads(prompt)["prompt"] if model == "judge-model" else model)
    assert "has no score from 0 to 1" in desk.collect(
        "--judge", "judge", "--max-tokens", "200", "--concurrency", "1", status=1
    )
    graded = {row["prompt"]: row["models"]["big"]["score"] for row in desk.rows()}
    assert graded == {verdict: score for verdict, score in verdicts.items() if score is not None}
    marks = {"graded_by": "judge", "judge": "judge-model", "label": "model-labelled"}
    run = {"score": 0, **marks}
    assert desk.rows()[0]["models"] == {
        "big": run | {"cost": pytest.approx(BIG)},
        "small": run | {"cost": pytest.approx(SMALL)},
    }
    trained = desk.laptop.run("router", "train", "outcomes.jsonl", "--out", "router")
    assert "a judge gave 14 of the scores, so they are model-labelled" in trained.stderr


def test_a_command_gets_the_answer_as_data_and_one_that_is_broken_gives_no_score(desk):
    desk.write("prompts", [{"prompt": "Say it", "tests": [1, 2]}])
    desk.reply = lambda *_: said("$(touch escaped)")
    desk.collect("--check", "./grade", status=1)
    desk.collect("--check", "sleep 60", "--check-timeout", "100ms", status=1)
    assert "must be above 0" in desk.collect("--check", "true", "--check-timeout", "0s", status=1)
    assert not (desk.home / "outcomes.jsonl").exists() and desk.asked().total() == 2

    desk.write("grade", "cat > case; echo Traceback; exit 1")
    assert desk.collect("--check", "sh grade").count("Traceback") == 1
    case = json.loads((desk.home / "case").read_text())
    assert (case["model"], case["text"], case["row"]["tests"]) == ("small-model", "$(touch escaped)", [1, 2])
    assert {"request", "reply", "prompt"} < set(case) and not (desk.home / "escaped").exists()
    desk.write("grade", "exit 0")
    desk.collect("--check", "sh grade")
    assert desk.scores("big") == [0]
    desk.collect("--check", "sh grade", "--regrade")
    assert desk.scores("big") == [1] and not desk.asked()


TABLE = 'prompt,expected\nAdd one to 1,2\n"Say ""é"", then\nadd one to 2",3\n'
LISTED = [{"prompt": "Add one to 1", "expected": 2}, {"prompt": 'Say "é", then\nadd one to 2', "expected": "3"}]
LINES = "".join(f"{json.dumps(row)}\n" for row in LISTED)
SAVED = {
    "table": TABLE,
    "windows": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "old mac": TABLE.replace("\n", "\r"),
    "title and blank rows": f"My prompts,\n,\n{TABLE},\n\n",
    "semicolons": 'Question ;Expected_Answer;\nAdd one to 1;2,00;\n"Say ""é"", then\nadd one to 2";3;\n',
    "tabs": 'ANSWER\tPROMPT\n2\tAdd one to 1\n3\t"Say ""é"", then\nadd one to 2"',
    "repeats": f"{TABLE}Add one to 1,2\n",
    "lines": "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n").replace("prompt", "Prompt"),
    "list": json.dumps(LISTED, indent=2),
    "gzip": gzip.compress(LINES.encode()),
}


@pytest.mark.parametrize("how", SAVED)
def test_prompts_read_alike_however_they_are_saved(desk, how):
    desk.write("prompts", SAVED[how])
    desk.collect()
    assert [row["prompt"] for row in desk.rows()] == [row["prompt"] for row in LISTED]
    assert desk.scores("small") == [1, 1]


@pytest.mark.parametrize(("name", "header"), [("p.txt", ""), ("p.csv", "Prompt\r\n")])
def test_prompts_alone_keep_their_commas(desk, name, header):
    desk.write(name, f"{header}[1, 2] or 3?\r\n\r\nOne, two; three\r\n")
    done = desk.laptop.run("router", "collect", name, "--config", "switchyard.toml", "--check", "true")
    assert [row["prompt"] for row in desk.rows()] == ["[1, 2] or 3?", "One, two; three"], done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no prompts"),
        ("text,label\na,b\n", "no header with a `prompt` column"),
        ("prompt\na\n", "nothing can grade the answers"),
        ("prompt,expected\na,1\nb,\n", "prompts:3: there is no `expected`"),
        ("prompt,expected\na,1\n,2\n", "prompts:3: the prompt is empty"),
        ("prompt,expected\na, b,1\n", "prompts:2: it has 3 cells"),
        ('prompt,expected\na,"1\nb,2\n', "prompts:2: a quote opens"),
        ("prompt,expected\na,1\na,2\n", "prompts:3: line 2 has the same prompt"),
        ("prompt,pattern\na,(b\n", "prompts:2: the `pattern` is no regular expression: unclosed group"),
        ("prompt,expected\na,...\n", "prompts:2: `...` is not looked for"),
        ('[\n{"prompt": "a", "expected": 1},\n{"messages": []}]', "prompts:3: there is no `prompt`"),
        ('{"prompt": ["a"], "expected": 1}', "prompts:1: `prompt` is no text"),
        (TABLE.encode("utf-16"), "save it as UTF-8"),
        (TABLE.encode("latin-1"), "prompts:3: it is not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_paid_for(desk, text, message):
    desk.write("prompts", text)
    assert message in desk.collect(status=1)
    assert not desk.asked()


def test_files_of_other_origin_are_never_overwritten(desk):
    desk.write("prompts", sums(1))
    desk.write("outcomes.jsonl", "mine")
    desk.write("other.answers", "mine")
    assert "move it, or give another `--out`" in desk.collect(status=1)
    assert "overwrite the prompts" in desk.collect("--out", "prompts", status=1)
    assert "another program" in desk.collect("--out", "other", status=1)
    assert "cannot write" in desk.collect("--out", "missing/rows", status=1)
    assert not desk.asked()
    assert (desk.home / "outcomes.jsonl").read_text() == (desk.home / "other.answers").read_text() == "mine"


ROUTES = """
[routes]
big = { id = "big", type = "passthrough", target = "big" }
small = { id = "small", type = "passthrough", target = "small" }
chain = { id = "chain", type = "checked", targets = ["small", "big"], check = { command = ["grep", "-q", "makes it"] } }
"""


class Traffic:
    def __init__(self, desk, ledger="record_prompts = true"):
        desk.write("switchyard.toml", f"{desk.config}{ROUTES}[ledger]\n{ledger}")
        self.gateway = desk.laptop.serve("--config", "switchyard.toml")

    def ask(self, route, *messages, conversation=None):
        """Returns the request's id."""
        messages = [{"role": "user", "content": it} if isinstance(it, str) else it for it in messages]
        headers = {"x-switchyard-session-id": conversation} if conversation else {}
        reply = self.gateway.http.post(
            "/v1/chat/completions", json={"model": route, "messages": messages}, headers=headers
        )
        return reply.raise_for_status().headers["x-switchyard-request-id"]

    def score(self, score, **subject):
        self.gateway.http.post("/v1/feedback", json={"score": score, **subject}).raise_for_status()


def test_scored_traffic_exports_to_rows_that_train_and_collect_read(desk):
    traffic = Traffic(desk)
    traffic.score(1, request=traffic.ask("big", "Prove 1"))
    for score in (0, 0.5):
        traffic.score(score, request=traffic.ask("small", "Prove 1"))
    traffic.ask("small", "Add 2, unscored")
    # The score of a tool loop's last request goes with the words that began the loop.
    call = {
        "role": "assistant",
        "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
    }
    task = "<system-reminder>Be good.</system-reminder>\nAdd 3"
    traffic.ask("small", task, conversation="loop")
    last = traffic.ask("small", task, call, {"role": "tool", "tool_call_id": "c", "content": "3"}, conversation="loop")
    traffic.score(0, conversation="loop")
    traffic.score(1, request=last)
    traffic.ask("big", "Add 4", conversation="talk")
    traffic.ask("big", "Add 4", {"role": "assistant", "content": "5"}, "Thanks", conversation="talk")
    traffic.score(0.75, conversation="talk")
    traffic.ask("chain", "Add 5")
    traffic.ask("chain", "Prove 6")
    traffic.gateway.end()

    done = desk.laptop.run(*shlex.split(examples("sh")[-1])[1:])
    assert "1 score left out, as several targets shared the work" in done.stderr

    def run(score, cost, graded_by="feedback"):
        return {"score": score, "cost": pytest.approx(cost), "graded_by": graded_by}

    assert {row["prompt"]: row["models"] for row in desk.rows("traffic.jsonl")} == {
        "Prove 1": {"big": run(1, BIG), "small": run(0.25, SMALL)},
        "Add 3": {"small": run(1, 2 * SMALL)},
        "Add 4": {"big": run(0.75, 2 * BIG)},
        "Add 5": {"small": run(1, SMALL, "check")},
    }
    assert desk.laptop.run("router", "train", "traffic.jsonl", "--out", "router").returncode == 0
    desk.write("prompts", desk.laptop.run("router", "export", "--route", "big").stdout)
    desk.collect("--check", "true")
    assert [row["prompt"] for row in desk.rows()] == ["Add 4", "Prove 1"]


def test_an_export_without_prompts_says_how_to_record_them(desk):
    traffic = Traffic(desk, ledger="")
    traffic.score(1, request=traffic.ask("big", "Add 1"))
    traffic.gateway.end()
    done = desk.laptop.run("router", "export")
    assert (done.returncode, done.stdout) == (1, "") and "`record_prompts = true`" in done.stderr
