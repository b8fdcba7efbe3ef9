"""The examples of the manual and of the help run, and the manual's links lead somewhere."""

import io
import re
import runpy
import shlex
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image
from typer.main import get_command

import fastclf
from bench.cluster import local_cluster
from fastclf import registry
from fastclf.cli.app import app
from tests.applications.test_entities import column_text
from tests.batch.s3 import client_of, s3_server, use_server
from tests.cli.test_tagger import TREEBANK
from tests.samples import ARROW, arrow_patches, messages

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCHEDULER = "tcp://head:8786"


def examples(page):
    """Return each example's language, its code, and the output that the page shows for it, if any."""
    pattern = r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    return re.findall(pattern, page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def without_times(output):
    """The last column of a leaderboard has its seconds."""
    return re.sub(r"(?m)^(\d+ .*\S) +\d+\.\d{3}$", r"\1", output).strip()


def write_the_files_that_a_reader_would_have():
    runpy.run_path(str(ROOT / "examples/penguins.py"))["write_tables"]()
    for name in ("train.conllu", "test.conllu"):
        Path(name).write_text(TREEBANK, "utf-8")
    for name in ("train.conll", "test.conll"):
        Path(name).write_text(column_text(), "utf-8")
    mail, labels = messages()
    mail.select(label=labels, text="body").write_csv("sms.tsv", separator="\t")
    patches, is_shown = arrow_patches(n_each=60)
    pictures = {f"{'faces' if is_shown[i] else 'others'}/{i}.png": patch for i, patch in enumerate(patches)}
    pictures |= {f"photos/{i}.png": np.pad(patch, 20) for i, patch in enumerate(patches[:8])}
    Path("boxes.csv").write_text("file,xmin,ymin,xmax,ymax\n" + "".join(f"{i}.png,20,20,36,40\n" for i in range(8)))
    for name, greys in (pictures | {"photo.jpg": np.pad(ARROW, 20), "landscapes/1.png": np.eye(40)}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.rint(255 * greys).astype(np.uint8)).save(name)


@pytest.fixture
def own_registry():
    """What an example registers is forgotten afterwards."""
    with patch.dict(registry.ESTIMATORS), patch.dict(registry.MODEL_TYPES), patch.dict(registry.PRESETS):
        yield


@pytest.fixture
def bucket(monkeypatch):
    with s3_server() as (port, _):
        use_server(port, monkeypatch)
        client_of(port).mkdir("lake")
        yield


@pytest.fixture
def address():
    with local_cluster(n_workers=1) as (address, _):
        yield address


@pytest.mark.filterwarnings("ignore::fastclf.errors.DataWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_shown(page, cli, request, own_registry):
    write_the_files_that_a_reader_would_have()
    if any("s3://" in code for _, code, _ in examples(page)):
        request.getfixturevalue("bucket")  # before any cluster, whose workers then get its address
    names = {"__name__": __name__}
    for language, code, shown in examples(page):
        code = code.replace(SCHEDULER, request.getfixturevalue("address")) if SCHEDULER in code else code
        if language == "python":
            with redirect_stdout(io.StringIO()) as stream:
                exec(compile(code, str(page), "exec"), names)
            output = stream.getvalue()
        else:
            commands = re.findall(r'^(?:echo "(.*)" \| )?fastclf (.*)', code, re.MULTILINE)
            output = "".join(cli(*shlex.split(command, comments=True), stdin=piped).out for piped, command in commands)
        if shown:
            assert without_times(output) == without_times(shown)


def all_commands(command, names=()):
    yield names, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from all_commands(subcommand, (*names, name))


def test_the_help_shows_no_python_types_and_each_commands_example_runs(cli, monkeypatch):
    write_the_files_that_a_reader_would_have()
    for name in ("train.csv", "test.csv"):
        Path("demo", name).rename(name)
    monkeypatch.setattr(fastclf, "warmup", lambda progress: None)  # it takes minutes, and has a test of its own
    for names, command in all_commands(get_command(app)):
        assert not re.search(
            r"<[a-z]|\b(TEXT|INTEGER|FLOAT|BOOLEAN)\b", cli(*names, "--help").out.partition("Options")[2]
        )
        assert "<str>" not in cli(*names, "--help").out
        if not hasattr(command, "commands"):
            assert command.epilog.startswith(f"Example: fastclf {' '.join(names)}")
            cli(*shlex.split(command.epilog)[2:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([\w./-]+)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        assert (page.parent / target).is_file()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in (page.parent / target).read_text("utf-8").lower()


def test_the_readme_and_the_site_list_every_page():
    pages = {page.stem for page in PAGES[1:]} - {"index"}
    assert set(re.findall(r"\| \[.*?\]\(docs/(.*?)\.md\)", PAGES[0].read_text("utf-8"))) == pages
    assert set(re.findall(r"(?m)^[a-z-]+$", (ROOT / "docs/index.md").read_text("utf-8"))) == pages


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"(?m)^   (\w+)$", (ROOT / "docs/api.md").read_text("utf-8"))
    assert sorted(listed) == sorted(set(dir(fastclf)) - {"__version__"})
