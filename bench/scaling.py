"""Time and peak memory of the commands as the input grows tenfold, on one machine and on a cluster. Linux only."""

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
    """One machine takes this many rows and ten times more. A cluster, which shares its cores, takes a tenth."""
    lines = [
        "| Command | Where | Millions of rows | Seconds | Growth | Peak MB |",
        "| --- | --- | ---: | ---: | ---: | ---: |",
    ]
    with TemporaryDirectory() as name:
        folder, sizes = Path(name), [n_rows // 100, n_rows // 10, n_rows, 10 * n_rows]
        inputs = {size: adult.repeated(folder / f"{size}.csv", size) for size in sizes}
        model, output = folder / "model.fclf", folder / "scored"

        def add(command, where, sizes, *more):
            """The first size is a warm-up."""
            (verb, *options), results = command.split(), []
            for size in sizes:
                arguments = (
                    adult.fit(inputs[size], model) if verb == "fit" else adult.predict(model, inputs[size], output)
                )
                os.sync()
                started, peak = time.perf_counter(), peak_bytes([*arguments, *options, *more])
                results.append((time.perf_counter() - started, peak))
                shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
            _, (small, low), (large, high) = results
            cells = f"`{command}`", where, f"{sizes[1] / 1e6:g} / {sizes[2] / 1e6:g}", f"{small:.1f} / {large:.1f}"
            lines.append(f"| {' | '.join(cells)} | {large / small:.1f} | {low / 1e6:.0f} / {high / 1e6:.0f} |")
            print(lines[-1], file=sys.stderr)

        for command in ("fit --model qda", "fit", "predict"):
            add(command, "one machine", sizes[1:])
        for n_workers in (1, 2):
            with local_cluster(n_workers, ONE_THREAD) as (address, _):
                for command in ("fit", "predict"):
                    add(command, f"{n_workers} worker(s)", sizes[:-1], "--scheduler", address)
    (results := Path(__file__).parent / "results").mkdir(exist_ok=True)
    (results / "scaling.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
