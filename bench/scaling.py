"""Time and peak memory of the commands as the input grows tenfold, on one machine and on a cluster. Linux only."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import adult
from bench.cluster import local_cluster

ONE_THREAD = adult.ENVIRONMENT | {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}


def measured(command):
    """Seconds, and megabytes at the peak."""
    os.sync()
    started, process = time.perf_counter(), subprocess.Popen(command, env=adult.ENVIRONMENT, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def main(n_rows=5_000_000):
    lines = [
        f"| Command | Where | {n_rows:,} rows, s | {10 * n_rows:,} rows, s | Growth | Peak MB at each size |",
        "| --- | --- | ---: | ---: | ---: | ---: |",
    ]
    with TemporaryDirectory() as name:
        folder = Path(name)
        warm_up, *inputs = (adult.repeated(folder / f"{n}.csv", n) for n in (n_rows // 10, n_rows, 10 * n_rows))
        model, output = folder / "model.fclf", folder / "scored"

        def add(command, where, *more):
            results = []
            for data in (warm_up, *inputs):
                is_fit = command.startswith("fit")
                arguments = (
                    adult.fit(data, model, *command.split()[1:]) if is_fit else adult.predict(model, data, output)
                )
                results.append(measured([*arguments, *more]))
                shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
            _, (small, low), (large, high) = results
            lines.append(
                f"| `{command}` | {where} | {small:.1f} | {large:.1f} | {large / small:.1f} | {low:.0f} / {high:.0f} |"
            )
            print(lines[-1], file=sys.stderr)

        for command in ("fit --model naive-bayes", "fit --model qda", "fit", "predict"):
            add(command, "one machine")
        for n_workers in (1, 2):
            with local_cluster(n_workers, ONE_THREAD) as (address, _):
                for command in ("fit", "predict"):
                    add(command, f"{n_workers} worker(s)", "--scheduler", address)
    (results := Path(__file__).parent / "results").mkdir(exist_ok=True)
    (results / "scaling.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
