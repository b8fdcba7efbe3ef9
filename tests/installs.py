"""Install fastclf as a stranger would, from a wheel and from a git URL, and use it. `make test-install` runs this."""

import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]

USE = """
import pathlib, sys, fastclf
from fastclf import *

package = pathlib.Path(fastclf.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").is_file() and (package / "report/page.html").is_file()
assert load("size.fclf").predict([[2, "red"], [8, "blue"]]).tolist() == ["small", "large"]
assert KNeighborsClassifier(1).fit("rows.csv", "kind").predict([[8, "blue"]]).tolist() == ["large"]
assert BagOfWords().fit_transform(["b a B"]).toarray().tolist() == [[1, 2]]
"""

NEEDING_EXTRAS = {
    "plot": ["evaluate", "size.fclf", "rows.csv", "--report", "report.html"],
    "xlsx": ["predict", "size.fclf", "rows.csv", "-o", "scored.xlsx"],
    "dask": ["predict", "size.fclf", "rows.csv", "-o", "scored", "--scheduler", "tcp://127.0.0.1:1"],
    "image": ["detector", "fit", "yes", "no", "-o", "detector.fclf"],
}


def run(*command, cwd, code=0):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr


def use(programs, folder):
    folder.mkdir()
    (folder / "rows.csv").write_text("size,colour,kind\n1,red,small\n2,red,small\n8,blue,large\n9,red,large\n")
    run(programs / "fastclf", "fit", "rows.csv", "--target", "kind", "--model", "tree", "-o", "size.fclf", cwd=folder)
    assert run(programs / "fastclf", "predict", "size.fclf", "rows.csv", cwd=folder).count("\nlarge,") == 2
    run(programs / "python", "-I", "-c", USE, cwd=folder)
    for extra, command in NEEDING_EXTRAS.items():
        assert f'pip install ".[{extra}]"' in run(programs / "fastclf", *command, cwd=folder, code=2)


def main(work):
    # A repository of the files as they are now, without those that git ignores.
    git = "git", "--git-dir", work / "fastclf.git", "--work-tree", ROOT
    run("git", "init", "--bare", work / "fastclf.git", cwd=work)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=fastclf", "-c", "user.email=", "commit", "--message", "All", cwd=ROOT)
    run("git", "clone", work / "fastclf.git", work / "source", cwd=work)

    run(sys.executable, "-m", "build", "--outdir", work / "dist", work / "source", cwd=work)  # by way of the sdist
    venv.create(work / "environment", with_pip=True)
    programs, [wheel] = work / "environment/bin", (work / "dist").glob("*.whl")
    for name, source in {"a wheel": wheel, "a git URL": f"git+{(work / 'fastclf.git').as_uri()}"}.items():
        run(programs / "python", "-I", "-m", "pip", "install", source, cwd=work)
        use(programs, work / name)
        run(programs / "python", "-I", "-m", "pip", "uninstall", "--yes", "fastclf", cwd=work)
        print(f"Installed from {name}, it fits and predicts.")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
