"""Scores gateways on the translation tests, and prints a table of how many each passes.

    python conformance/score.py ours='/abs/switchyard serve' other='python /abs/conformance/peers/other.py'

A test that is skipped counts for nobody. Byte-exact replay is counted apart, since only Switchyard promises it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).parent
# The first whose words are in a test's name has it.
GROUPS = {
    "keeps_its_bytes": "Byte-exact replay",
    "test_matrix": "Ordinary turns",
    "test_recordings": "Recorded traffic",
    "test_reported": "Publicly reported faults",
}


def score(command: str) -> dict[str, str]:
    files = [HERE / "test_matrix.py", HERE / "test_recordings.py", *HERE.glob("test_reported_*.py")]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.xml"
        pytest = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-rN", f"--junitxml={report}", *map(str, files)]
        subprocess.run(pytest, env=os.environ | {"GATEWAY": command}, stdout=sys.stderr)
        cases = [case for case in ElementTree.parse(report).iter("testcase") if case.find("skipped") is None]
    run, passed = Counter[str](), Counter[str]()
    for case in cases:
        group = next(words for words in GROUPS if words in f"{case.get('classname')} {case.get('name')}")
        run[group] += 1
        passed[group] += case.find("failure") is None and case.find("error") is None
    return {group: f"{passed[group]:,} of {run[group]:,}" for group in GROUPS}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gateway", nargs="+", help="NAME=COMMAND")
    gateways = dict(spec.split("=", 1) for spec in parser.parse_args().gateway)
    scores = [score(command) for command in gateways.values()]
    print("| Tests |", " | ".join(gateways), "|\n" + "|---" * (len(gateways) + 1) + "|")
    for group, title in GROUPS.items():
        print(f"| {title} |", " | ".join(one[group] for one in scores), "|")
