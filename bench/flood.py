"""Has 200 callers each send a 30 MB body at once, to a gateway that may use 1 GB.

    python flood.py '/abs/switchyard serve'

Each has to be served, or refused with 503 and `Retry-After`, and the gateway has to serve afterwards. The kernel holds
it to the cap through RLIMIT_DATA, which counts all the memory that it has asked for, touched or not.
"""

import argparse
import http.client
import json
import re
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "conformance"))
import harness as kit


def main(args: argparse.Namespace) -> None:
    provider = kit.Upstream()

    def respond(_: kit.Seen) -> kit.Script:
        provider.seen.clear()
        return kit.Script([kit.Pause(1), *kit.answer(kit.CHAT, kit.Turn(text="fine")).parts])

    provider.responder = respond
    gateway = kit.Gateway(f"prlimit --data={args.cap} {args.gateway}", kit.passthrough_config(provider.url))
    body = json.dumps(kit.ask(kit.MESSAGES, kit.CHAT, "x" * args.bytes)).encode()
    together = threading.Barrier(args.callers)

    def call(number: int) -> int:
        connection = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=120)
        together.wait()
        # Some do not declare their length.
        content = iter([body]) if number % 4 == 0 else body
        connection.request("POST", kit.PATHS[kit.MESSAGES], content, {"content-type": "application/json"})
        response = connection.getresponse()
        if response.status == 200:
            assert kit.read(kit.MESSAGES, response.read()).text == "fine"
        else:
            assert response.status == 503 and response.getheader("retry-after"), response.read()
        connection.close()
        return response.status

    try:
        with ThreadPoolExecutor(args.callers) as pool:
            statuses = Counter(pool.map(call, range(args.callers)))
        assert gateway.post(kit.MESSAGES, body).status_code == 200
        (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{gateway.process.pid}/status").read_text())
    finally:
        gateway.close()
    print(f"{statuses[200]} served, {statuses[503]} refused; at most {int(peak) >> 10} MB resident")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gateway", help="the command that serves")
    parser.add_argument("--callers", type=int, default=200)
    parser.add_argument("--bytes", type=int, default=30_000_000)
    parser.add_argument("--cap", type=int, default=1_000_000_000)
    main(parser.parse_args())
