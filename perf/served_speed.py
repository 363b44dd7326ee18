"""How near `eval` comes to the ideal request rate against a server with a fixed delay.

The server runs in its own process on loopback, and each tool in a fresh one, after a run of one
item that gets its imports done. `efficiency` is the rate of the whole call over the ideal rate: it
counts reading the benchmark, writing the run and scoring it. `request_span_efficiency` counts only
the time from the first request to the last reply.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import re
import socket
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measuring import describe_machine, note

import chartground

DELAY = 0.2
IN_FLIGHT = 64
TARGET = 0.90
_REPLY = {
    "id": "reply",
    "object": "chat.completion",
    "created": 0,
    "model": "fixed",
    "choices": [
        {"index": 0, "message": {"role": "assistant", "content": "Q1"}, "finish_reason": "stop"}
    ],
    "usage": {"prompt_tokens": 5000, "completion_tokens": 2, "total_tokens": 5002},
}
_SPAWN = multiprocessing.get_context("spawn")


def serve(listener, served, peak, busy):
    """Answer every request after DELAY, noting the replies, the most in flight and the time."""
    body = json.dumps(_REPLY)
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    in_flight, first = 0, 0.0

    async def converse(reader, writer):
        nonlocal in_flight, first
        try:
            while True:
                headers = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"content-length: (\d+)", headers.lower())
                if length is None:
                    writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                    continue
                await reader.readexactly(int(length[1]))
                if not peak.value:
                    first = time.perf_counter()
                in_flight += 1
                peak.value = max(peak.value, in_flight)
                await asyncio.sleep(DELAY)
                in_flight -= 1
                served.value += 1
                busy.value = time.perf_counter() - first
                writer.write(f"{head}\r\n\r\n{body}".encode())
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def run():
        await (await asyncio.start_server(converse, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(run())


def time_chartground(benchmark, url, items, folder):
    from chartground import evaluate

    start = time.perf_counter()
    scores = evaluate(
        benchmark, f"openai:fixed@{url}", folder, split="train", limit=items, concurrency=IN_FLIGHT
    )
    return time.perf_counter() - start, scores.outcomes.answered


def time_inspect(benchmark, url, items, folder):
    """With no display, no live log and no logged API calls, and its samples written once."""
    os.environ["XDG_DATA_HOME"] = str(folder)
    from inspect_ai import eval as inspect_eval
    from inspect_ai.model import get_model

    from chartground.evaluation.exports.inspect_task import benchmark as task

    model = get_model("openai-api/local/fixed", base_url=url, api_key="none", stream=False)
    start = time.perf_counter()
    (log,) = inspect_eval(
        task(str(benchmark), split="train"),
        model,
        limit=items,
        max_connections=IN_FLIGHT,
        max_samples=2 * IN_FLIGHT,
        display="none",
        log_dir=str(folder),
        log_realtime=False,
        log_model_api=False,
        log_buffer=items,
    )
    return time.perf_counter() - start, log.results.scores[0].metrics["answered"].value


def measure(tool, benchmark, items, folder):
    note(f"{tool.__name__}: {items} items")
    served, peak, busy = _SPAWN.RawValue("i"), _SPAWN.RawValue("i"), _SPAWN.RawValue("d")
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        server = _SPAWN.Process(target=serve, args=(listener, served, peak, busy), daemon=True)
        server.start()
        try:
            with ProcessPoolExecutor(1, mp_context=_SPAWN) as process:
                process.submit(tool, benchmark, url, 1, folder / "warm-up").result()
                served.value = peak.value = 0
                timed = process.submit(tool, benchmark, url, items, folder / "timed")
                seconds, answered = timed.result()
        finally:
            server.terminate()
    if not (answered == served.value == items and peak.value <= IN_FLIGHT):
        sys.exit(f"{tool.__name__}: {answered=} {served.value=} {items=} {peak.value=}")
    return {
        "items": items,
        "seconds": round(seconds, 2),
        "requests_per_second": round(items / seconds, 1),
        "peak_in_flight": peak.value,
        "efficiency": round(items / seconds / (IN_FLIGHT / DELAY), 3),
        "request_span_efficiency": round(items / busy.value / (IN_FLIGHT / DELAY), 3),
    }


def build(folder, items):
    """A sample benchmark whose train split has just over `items` items."""
    admissions = max(items // 5, 200)
    while True:
        benchmark = chartground.build_statements(
            f"sample:{admissions}", folder, max_admissions=admissions, overwrite=True
        )
        size = benchmark.manifest.counts["train"]
        if size >= items:
            return benchmark.path
        admissions = int(admissions * 1.05 * items / size) + 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.add_argument("--items", type=int, default=3200, help="Requests that eval makes.")
    # Inspect is bound by its own CPU time, so a shorter run shows its rate as well.
    parser.add_argument("--inspect-items", type=int, default=1600, help="The most Inspect makes.")
    parser.add_argument("--no-inspect", action="store_true", help="Time chartground alone.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, items = Path(scratch), arguments.items
        benchmark = build(folder / "benchmark", items)
        tools = {"chartground": measure(time_chartground, benchmark, items, folder / "run")}
        if not arguments.no_inspect:
            fewer = min(items, arguments.inspect_items)
            tools["inspect"] = measure(time_inspect, benchmark, fewer, folder / "inspect")
    efficiency = tools["chartground"]["efficiency"]
    if arguments.json:
        machine = describe_machine("openai", *(["inspect_ai"] if "inspect" in tools else []))
        setting = {"delay_seconds": DELAY, "in_flight": IN_FLIGHT, "target": TARGET}
        print(json.dumps({"efficiency": efficiency, **setting, **tools, **machine}, indent=2))
    else:
        for name, figures in tools.items():
            print(
                f"{name}: {figures['requests_per_second']}/s, {figures['efficiency']:.0%} of ideal "
                f"({figures['request_span_efficiency']:.0%} from first request to last reply)"
            )
    sys.exit(efficiency < TARGET)


if __name__ == "__main__":
    main()
