"""The manual's examples run, its links lead somewhere, and its reference says what the docstrings do."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.cluster import local_cluster
from tests.batch.s3 import client_of, s3_server, use_server
from tests.cli.test_tagging import TREEBANK
from tests.samples import ARROW, arrow_patches, messages

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCHEDULER = "tcp://head:8786"


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def write_the_files_that_a_reader_would_have():
    runpy.run_path(str(ROOT / "examples/penguins.py"))["write_tables"]()
    for name in ("train.conllu", "test.conllu"):
        Path(name).write_text(TREEBANK, "utf-8")
    mail, labels = messages()
    mail.select(label=labels, text="body").write_csv("sms.tsv", separator="\t")
    patches, is_shown = arrow_patches(n_each=60)
    pictures = {f"{'faces' if is_shown[i] else 'others'}/{i}.png": patch for i, patch in enumerate(patches)}
    for name, greys in (pictures | {"photo.jpg": np.pad(ARROW, 20), "landscapes/1.png": np.eye(40)}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.rint(255 * greys).astype(np.uint8)).save(name)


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
def test_the_examples_run(page, cli, request):
    write_the_files_that_a_reader_would_have()
    if any("s3://" in code for _, code in examples(page)):
        request.getfixturevalue("bucket")  # before any cluster, whose workers then get its address
    names = {"__name__": __name__}
    for language, code in examples(page):
        code = code.replace(SCHEDULER, request.getfixturevalue("address")) if SCHEDULER in code else code
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for piped, command in re.findall(r'^(?:echo "(.*)" \| )?fastclf (.*)', code, re.MULTILINE):
            cli(*shlex.split(command, comments=True), stdin=piped)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([\w./-]+)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        assert (page.parent / target).is_file()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in (page.parent / target).read_text("utf-8").lower()


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text("utf-8"))) == {
        page.name for page in PAGES[1:]
    }


def test_the_reference_is_up_to_date():
    writer = runpy.run_path(str(ROOT / "docs/write_api.py"))
    assert writer["PAGE"].read_text("utf-8") == writer["page"](), "Run: python docs/write_api.py"
