"""How a paper-sized build grows with the hospital, beside a bare DuckDB scan of the same files.

Each build is the real command in its own process, from gzipped tables, notes and a UMLS release.
The release is compiled first, as it is once for a user; that counts toward peak memory only.
The bare scan parses every column of each table that the build read, in a process of its own too.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from measuring import describe_machine, note, print_results

PAPER_ADMISSIONS = 2015

# Generators run in processes of their own, since a child's peak memory starts at its parent's.
WRITE_HOSPITAL = """
import sys, pathlib, large_hospital
unread = ("labevents", "radiology", "poe")
large_hospital.write_large_hospital(pathlib.Path(sys.argv[1]), int(sys.argv[2]), leave_out=unread)
"""
WRITE_UMLS = """
import sys, pathlib, synthetic_umls
synthetic_umls.write_synthetic_umls(pathlib.Path(sys.argv[1]), int(sys.argv[2]))
"""
COMPILE_UMLS = """
import sys, pathlib, chartground.knowledge.umls
chartground.knowledge.umls.compile_umls(pathlib.Path(sys.argv[1]))
"""
BARE_SCAN = """
import sys, duckdb
for path in sys.argv[1:]:
    duckdb.execute(
        '''SELECT count(COLUMNS(*))
        FROM read_csv(?, all_varchar = true, delim = ',', quote = '"', escape = '"')''',
        [path],
    ).fetchall()
"""


class Run(NamedTuple):
    seconds: float
    peak_gb: float


def run_python(*arguments: object) -> Run:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"A step failed with exit status {process.returncode}.")
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9)


def generated(folder: Path, script: str, size: int) -> Path:
    if not folder.exists():
        note(f"Generating {folder.name}")
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        run_python("-c", script, partial, size)
        partial.rename(folder)
    return folder


def build(hospital: Path, umls: Path, out: Path) -> Run:
    return run_python(
        *("-m", "chartground", "build", "statements", "--records", hospital, "--knowledge", umls),
        *("--recipe", "paper", "--max-admissions", PAPER_ADMISSIONS, "--out", out, "--overwrite"),
    )


def measure(hospital: Path, umls: Path, out: Path, repeats: int) -> dict[str, Any]:
    builds, scans = [], []
    for _ in range(repeats):
        builds.append(build(hospital, umls, out))
        manifest = json.loads((out / "manifest.json").read_bytes())
        tables = [path for path in hospital.glob("*/*") if path.name in manifest["inputs"]]
        scans.append(run_python("-c", BARE_SCAN, *tables))
    return {
        "build_seconds": round(median(run.seconds for run in builds), 2),
        "scan_seconds": round(median(run.seconds for run in scans), 2),
        "peak_gb": round(max(run.peak_gb for run in builds), 2),
        "gzipped_mb": round(sum(path.stat().st_size for path in tables) / 1e6),
        "charts": count_lines(out / "contexts.jsonl"),
        "samples": sum(count_lines(out / f"{s}.jsonl") for s in ("train", "validation", "test")),
    }


def count_lines(path: Path) -> int:
    return path.read_bytes().count(b"\n")


def compare(
    data: Path, work: Path, sizes: Sequence[int], relations: int, repeats: int
) -> dict[str, Any]:
    umls = generated(data / f"umls-{relations}", WRITE_UMLS, relations)
    hospitals = {size: generated(data / f"hospital-{size}", WRITE_HOSPITAL, size) for size in sizes}
    os.environ["CHARTGROUND_CACHE"] = str(work / "cache")
    compiled = run_python("-c", COMPILE_UMLS, umls)
    runs = [
        {"admissions": size, **measure(hospital, umls, work / "benchmark", repeats)}
        for size, hospital in sorted(hospitals.items())
    ]
    smallest, largest = runs[0], runs[-1]
    growth = largest["build_seconds"] / smallest["build_seconds"]
    return {
        "growth": round(growth, 2) if len(runs) > 1 else None,
        "scan_ratio": round(largest["build_seconds"] / largest["scan_seconds"], 2),
        "peak_gb": round(max(compiled.peak_gb, *(run["peak_gb"] for run in runs)), 2),
        "hospitals": runs,
        "umls": {
            "relations": relations,
            "compile_seconds": round(compiled.seconds, 2),
            "peak_gb": round(compiled.peak_gb, 2),
        },
        "repeats": repeats,
        "machine": describe_machine("duckdb"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--admissions", type=int, nargs="+", default=[5_500, 55_000])
    parser.add_argument("--relations", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=1, help="runs to take the median of")
    parser.add_argument("--data", type=Path, help="keep the generated data here, and reuse it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        data = (options.data or work).resolve()
        data.mkdir(parents=True, exist_ok=True)
        results = compare(data, work, options.admissions, options.relations, options.repeats)
    print_results(results, as_json=options.json)


if __name__ == "__main__":
    main()
