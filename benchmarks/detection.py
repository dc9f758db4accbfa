"""Every table on detection quality: python -m benchmarks.detection DATA"""

import argparse
from itertools import chain
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import alarms, detector

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="the folder of data sets that docs/benchmarks.md describes"
    )
    data = parser.parse_args().data
    with threadpool_limits(1):
        for table in chain(detector.tables(data), alarms.tables(data)):
            print(table, end="\n\n", flush=True)
