"""For the few tests that rest on a behaviour that the lowest allowed version of a dependency lacks."""

from importlib.metadata import version

import pytest
from packaging.version import Version


def is_older(package, least_version):
    return Version(version(package)) < Version(least_version)


def needs(package, least_version, reason):
    return pytest.mark.skipif(is_older(package, least_version), reason=f"before {least_version}, {package} {reason}")
