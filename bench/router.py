"""Measures how well the learned router routes, with its defaults, on recorded outcomes.

Each data set is cross-validated in five folds, once for each seed. For the quality bound, `mmlu` is split at
random into 80% to train on and 20% to measure with.
"""

import argparse
import gzip
import json
import random
import subprocess
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

PRICES = [f"--cost={price}" for price in Path(__file__).with_name("llmrouter-prices.txt").read_text().split()]
SWE_PAIR = ["--model=claude-opus-4-8", "--model=DeepSeek-V4-Pro"]
CASES = [
    ("mmlu", [], "apgr"),
    ("gsm8k", [], "apgr"),
    ("llmrouter", PRICES, "saved_at_equal_score"),
    ("swe-bench", SWE_PAIR, "apgr"),
    ("swe-bench", [], "saved_at_equal_score"),
]


def router(binary: Path, *arguments: str | Path, rows: bytes = b"") -> Any:
    return json.loads(subprocess.check_output([binary, "router", *arguments, "--json"], input=rows))


def cross_validate(binary: Path, data: Path, file: Path, seeds: int) -> None:
    for name, flags, figure in CASES:
        train = ["train", str(data / f"{name}.jsonl.gz"), f"--out={file}", *flags]
        runs = [router(binary, *train, f"--seed={seed}")["routers"] for seed in range(seeds)]
        values = [run[0][figure]["value"] for run in runs]
        first = ", ".join("{} {value:.3f} [{low:.3f}, {high:.3f}]".format(it["name"], **it[figure]) for it in runs[0])
        print(f"{name} {figure}: mean {mean(values):.3f}, {min(values):.3f} to {max(values):.3f}; seed 0: {first}")


def bound(binary: Path, data: Path, file: Path, splits: int) -> None:
    rows = gzip.decompress((data / "mmlu.jsonl.gz").read_bytes()).splitlines()
    losses, shares, cut = [], [], len(rows) * 4 // 5
    for seed in range(splits):
        random.Random(seed).shuffle(rows)
        router(binary, "train", "-", f"--out={file}", "--max-loss=0.02", rows=b"\n".join(rows[:cut]))
        found = router(binary, "eval", file, "-", rows=b"\n".join(rows[cut:]))
        losses.append(found["loss"]["value"])
        shares.append(found["shares"][1])
    print(f"mmlu within 0.02: mean loss {mean(losses):.4f}, at most {max(losses):.4f}")
    print(f"  to the weak model: mean {mean(shares):.1%}, {min(shares):.1%} to {max(shares):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the `switchyard` command")
    parser.add_argument("data", type=Path, help="the folder with mmlu.jsonl.gz and the others")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--splits", type=int, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cross_validate(args.binary, args.data, Path(folder, "router"), args.seeds)
        bound(args.binary, args.data, Path(folder, "router"), args.splits)


if __name__ == "__main__":
    main()
