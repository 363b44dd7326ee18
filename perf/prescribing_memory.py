"""The peak memory of a default prescribing build, from a synthetic hospital with all its labs."""

import argparse
import json
import tempfile
from pathlib import Path

from build_scale import generated, run_python
from measuring import describe_machine, print_results

WRITE_HOSPITAL = """
import sys, pathlib, large_hospital
large_hospital.write_large_hospital(pathlib.Path(sys.argv[1]), int(sys.argv[2]), leave_out=())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--admissions", type=int, default=22_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        hospital = generated(Path(scratch, "hospital"), WRITE_HOSPITAL, options.admissions)
        out = Path(scratch, "benchmark")
        run = run_python(
            "-m", "chartground", "build", "prescribing", "--records", hospital, "--out", out
        )
        results = {
            "peak_gb": round(run.peak_gb, 2),
            "admissions": options.admissions,
            "gzipped_mb": round(sum(path.stat().st_size for path in hospital.glob("*/*")) / 1e6),
            "questions": json.loads((out / "manifest.json").read_bytes())["cohort"]["questions"],
            "machine": describe_machine("duckdb"),
        }
    print_results(results, as_json=options.json)


if __name__ == "__main__":
    main()
