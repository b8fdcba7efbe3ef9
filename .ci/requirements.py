"""Print the dependencies in pyproject.toml for pip, either pinned to their lower bounds or with no bounds at all."""

import argparse
import re
import tomllib
from pathlib import Path

USERS_EXTRAS = "plot", "xlsx", "image", "dask", "s3"
REQUIREMENT = re.compile(r"(?P<name>[\w.-]+)(\[.*\])?>=(?P<lowest>[\d.]+)[^;]*(?P<marker>;.*)?")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("versions", choices=["lowest", "newest"])
is_lowest = parser.parse_args().versions == "lowest"

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
requirements = project["dependencies"]
for extra in USERS_EXTRAS:
    requirements += project["optional-dependencies"][extra]

for requirement in requirements:
    parts = REQUIREMENT.fullmatch(requirement)
    pin = f"=={parts['lowest']}" if is_lowest else ""
    print(f"{parts['name']}{pin}{parts['marker'] or ''}")
