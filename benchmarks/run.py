"""Time fuselet beside its peers, and score its pictures.

    python benchmarks/run.py [--data FOLDER] [--only transform_speed,infrared] [--peers FOLDER]

Speed is measured on generated pictures. Quality needs a folder of the public sets named in docs/figures.md.
Python peers are installed on first use, each in a virtual environment of its own; enfuse and GDAL are taken from
PATH. A check whose data or peer is missing says so and is skipped.
"""

import argparse
import compileall
import importlib
import tempfile
from pathlib import Path

from bench import CHECKS, Bench, Missing

import fuselet

MODULES = "speed whole_jobs scans brush cluster quality rendered alignment breadth budgets limits registers"


def main():
    for name in MODULES.split():
        importlib.import_module(name)  # which lists its checks
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder of data sets, each with a folder per scene")
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(CHECKS), help=", ".join(CHECKS))
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="where to keep the peers' environments")
    arguments = parser.parse_args()
    compileall.compile_dir(Path(fuselet.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.data, arguments.peers.absolute(), Path(scratch))
        for name in arguments.only:
            print(f"{name}: {CHECKS[name].__doc__}", flush=True)
            try:
                for line in CHECKS[name](bench):
                    print(f"    {line}", flush=True)
            except Missing as missing:
                print(f"    skipped: needs {missing}")


if __name__ == "__main__":
    main()
