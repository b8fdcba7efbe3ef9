"""The one-line descriptions of Debian's packages, labelled by section, and their sentence embeddings."""

import re
import shutil
import subprocess
from functools import cache
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_path

N_TRAINING_ROWS = 50_000

CACHE = user_cache_path("fastclf-bench") / "debian-descriptions.npz"
"""The embeddings take some minutes to compute, so they are kept here. Delete the file to read the index again."""


class Packages(NamedTuple):
    """The distinct descriptions, shuffled. The first N_TRAINING_ROWS are for training, and the rest are queries."""

    descriptions: np.ndarray
    sections: np.ndarray
    embeddings: np.ndarray


def _sections_by_description():
    index = subprocess.check_output(["apt-cache", "dumpavail"], text=True) if shutil.which("apt-cache") else ""
    packages = (dict(re.findall(r"^(Description|Section): (.*)", entry, re.MULTILINE)) for entry in index.split("\n\n"))
    return {package["Description"]: package["Section"] for package in packages if len(package) == 2}


@cache
def packages():
    if not CACHE.exists():
        from examples.text_embeddings import embed

        sections = _sections_by_description()
        if len(sections) <= N_TRAINING_ROWS:
            raise FileNotFoundError("the embeddings need Debian's package index, from apt-get update")
        descriptions = np.random.default_rng(0).permutation(sorted(sections)).tolist()
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        np.savez(CACHE, descriptions, [sections[text] for text in descriptions], embed(descriptions))
    with np.load(CACHE) as arrays:
        return Packages(*arrays.values())
