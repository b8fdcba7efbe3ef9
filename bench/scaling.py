"""Measure the time and peak memory of commands as the input grows tenfold, on one machine and on a cluster.

This works only on Linux.
"""

import os
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import adult
from bench.cluster import local_cluster
from bench.timing import ENVIRONMENT, peak_bytes

ONE_THREAD = ENVIRONMENT | {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}


def main(n_rows=5_000_000):
    """Measure on `n_rows` rows and on ten times as many. A cluster shares this machine's cores, so it gets a tenth."""
    lines = [
        "| Command | Where | Millions of rows | Seconds | Growth | Peak MB |",
        "| --- | --- | ---: | ---: | ---: | ---: |",
    ]
    with TemporaryDirectory() as name:
        folder = Path(name)
        sizes = [n_rows // 100, n_rows // 10, n_rows, 10 * n_rows]
        inputs = {size: adult.repeated(folder / f"{size}.csv", size) for size in sizes}
        model, output = folder / "model.fclf", folder / "scored"

        def add_row(command, where, sizes, *cluster_options):
            """Run a command on three sizes of input, the first as a warm-up, and add a row to the table."""
            verb, *options = command.split()
            results = []
            for size in sizes:
                arguments = (
                    adult.fit(inputs[size], model) if verb == "fit" else adult.predict(model, inputs[size], output)
                )
                os.sync()
                started = time.perf_counter()
                peak = peak_bytes([*arguments, *options, *cluster_options])
                results.append((time.perf_counter() - started, peak))
                if output.is_dir():
                    shutil.rmtree(output)
                else:
                    output.unlink(missing_ok=True)
            _, (small_seconds, small_peak), (large_seconds, large_peak) = results
            cells = [
                f"`{command}`",
                where,
                f"{sizes[1] / 1e6:g} / {sizes[2] / 1e6:g}",
                f"{small_seconds:.1f} / {large_seconds:.1f}",
                f"{large_seconds / small_seconds:.1f}",
                f"{small_peak / 1e6:.0f} / {large_peak / 1e6:.0f}",
            ]
            lines.append(f"| {' | '.join(cells)} |")
            print(lines[-1], file=sys.stderr)

        for command in ("fit --model qda", "fit", "predict"):
            add_row(command, "one machine", sizes[1:])
        for n_workers in (1, 2):
            with local_cluster(n_workers, ONE_THREAD) as (address, _):
                for command in ("fit", "predict"):
                    add_row(command, f"{n_workers} worker(s)", sizes[:-1], "--scheduler", address)
    results = Path(__file__).parent / "results"
    results.mkdir(exist_ok=True)
    (results / "scaling.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
