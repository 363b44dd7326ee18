"""Print 100 different false facts of a statement benchmark, to be read for doubtful ones.

python scripts/sample_false_statements.py BENCHMARK
"""

import argparse
import random

from chartground import load_benchmark
from chartground.benchmarks.items import SPLITS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("benchmark")
benchmark = load_benchmark(parser.parse_args().benchmark)
items = (item for split in SPLITS for item in benchmark.items(split))
statements = {item.fact: item.statement for item in items if not item.label.is_true}
for fact in random.Random(0).sample(sorted(statements), min(100, len(statements))):
    print(statements[fact])
