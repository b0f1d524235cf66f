"""Counts the instructions that a gateway spends on one request, which is steady where times are not.

    python bench/instructions.py before=/abs/old/switchyard after=/abs/new/switchyard

Each binary serves each workload twice under callgrind, with few requests and with many. The difference
leaves out starting and stopping. The kernel's work is not counted. Needs valgrind.
"""

import argparse
import asyncio
import re
import shlex
import tempfile
from pathlib import Path

from compare import STAGE_ROUTE, Caller, Provider
from workloads import AWS_CREDENTIALS, WORKLOADS, Workload

from harness import Gateway, passthrough_config  # isort: skip

FEW, MANY = 5, 45
# One more write of the ledger costs as much as a few short requests, so it takes many to hide that.
MANY_SHORT = 2005
# Only a thread that has served a request has run this module.
HTTP_SERVER = "hyper::proto::h1"
USUAL = ["chat-cross", "stream-same", "stream-cross", "agent-same", "agent-cross", "agent-codex", "agent-stage"]


async def total(binary: str, config: str, workload: Workload, requests: int, serving_threads_only: bool) -> int:
    with tempfile.TemporaryDirectory() as folder:
        tool = ["valgrind", "--tool=callgrind", "--separate-threads=yes", f"--callgrind-out-file={folder}/thread"]
        gateway = await asyncio.to_thread(Gateway, shlex.join([*tool, binary, "serve"]), config, env=AWS_CREDENTIALS)
        try:
            for _ in range(requests):
                await Caller(gateway.port, workload).send(0, [])
            gateway.process.terminate()
            await asyncio.to_thread(gateway.process.wait)
        finally:
            gateway.close()
        threads = [path.read_text() for path in Path(folder).iterdir()]
    counted = "".join(text for text in threads if not serving_threads_only or HTTP_SERVER in text)
    assert counted, "no thread was counted; the binary must have its symbols"
    return sum(map(int, re.findall(r"^summary: (\d+)", counted, re.MULTILINE)))


async def per_request(binary: str, name: str, serving_threads_only: bool) -> int:
    provider, workload = Provider(), WORKLOADS[name]()
    provider.load(workload)
    async with await asyncio.start_server(provider.serve, "127.0.0.1", 0, limit=1 << 26) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        config = passthrough_config(url) + STAGE_ROUTE + workload.tables(url)
        most = MANY if workload.reply_events else MANY_SHORT
        few, many = [await total(binary, config, workload, count, serving_threads_only) for count in (FEW, most)]
    return (many - few) // (most - FEW)


async def main(binaries: dict[str, str], workloads: list[str], serving_threads_only: bool) -> None:
    print("| Workload |", " | ".join(binaries), "|\n" + "|---" * (len(binaries) + 1) + "|")
    for name in workloads:
        counts = [await per_request(binary, name, serving_threads_only) for binary in binaries.values()]
        others = [f"{count:,} ({count / counts[0] - 1:+.1%})" for count in counts[1:]]
        print(f"| {name} |", " | ".join([f"{counts[0]:,}", *others]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", nargs="+", help="NAME=PATH")
    parser.add_argument("--only", nargs="+", choices=list(WORKLOADS), default=USUAL)
    parser.add_argument("--serving-threads-only", action="store_true", help="leave out the ledger's thread")
    arguments = parser.parse_args()
    asyncio.run(
        main(dict(spec.split("=", 1) for spec in arguments.binary), arguments.only, arguments.serving_threads_only)
    )
