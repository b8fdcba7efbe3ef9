"""Install fastclf as a new user would, from a wheel and from a git URL, and try it. `make test-install` runs this."""

import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]

SMOKE_TEST = """
import pathlib, sys, fastclf
from fastclf import *

package = pathlib.Path(fastclf.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").is_file() and (package / "report/page.html").is_file()
assert load("size.fclf").predict([[2, "red"], [8, "blue"]]).tolist() == ["small", "large"]
assert KNeighborsClassifier(1).fit("rows.csv", "kind").predict([[8, "blue"]]).tolist() == ["large"]
assert BagOfWords().fit_transform(["b a B"]).toarray().tolist() == [[1, 2]]
"""

COMMANDS_BY_EXTRA = {
    "plot": ["evaluate", "size.fclf", "rows.csv", "--report", "report.html"],
    "xlsx": ["predict", "size.fclf", "rows.csv", "-o", "scored.xlsx"],
    "dask": ["predict", "size.fclf", "rows.csv", "-o", "scored", "--scheduler", "tcp://127.0.0.1:1"],
    "image": ["detector", "fit", "yes", "no", "-o", "detector.fclf"],
}


def run(*command, cwd, code=0):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr


def check_installation(bin_folder, folder):
    folder.mkdir()
    (folder / "rows.csv").write_text("size,colour,kind\n1,red,small\n2,red,small\n8,blue,large\n9,red,large\n")
    run(bin_folder / "fastclf", "fit", "rows.csv", "--target", "kind", "--model", "tree", "-o", "size.fclf", cwd=folder)
    assert run(bin_folder / "fastclf", "predict", "size.fclf", "rows.csv", cwd=folder).count("\nlarge,") == 2
    run(bin_folder / "python", "-I", "-c", SMOKE_TEST, cwd=folder)
    for extra, command in COMMANDS_BY_EXTRA.items():
        assert f'pip install ".[{extra}]"' in run(bin_folder / "fastclf", *command, cwd=folder, code=2)


def main(work):
    # Commit the working tree to a temporary repository, which leaves out the files that git ignores.
    git = "git", "--git-dir", work / "fastclf.git", "--work-tree", ROOT
    run("git", "init", "--bare", work / "fastclf.git", cwd=work)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=fastclf", "-c", "user.email=", "commit", "--message", "All", cwd=ROOT)
    run("git", "clone", work / "fastclf.git", work / "source", cwd=work)

    run(sys.executable, "-m", "build", "--outdir", work / "dist", work / "source", cwd=work)  # builds via the sdist
    venv.create(work / "environment", with_pip=True)
    bin_folder = work / "environment/bin"
    [wheel] = (work / "dist").glob("*.whl")
    for name, source in {"a wheel": wheel, "a git URL": f"git+{(work / 'fastclf.git').as_uri()}"}.items():
        run(bin_folder / "python", "-I", "-m", "pip", "install", source, cwd=work)
        check_installation(bin_folder, work / name)
        run(bin_folder / "python", "-I", "-m", "pip", "uninstall", "--yes", "fastclf", cwd=work)
        print(f"Installed from {name}, it fits and predicts.")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
