"""Skip the few tests that rely on behaviour that the oldest supported version of a dependency lacks."""

from importlib.metadata import version

import pytest
from packaging.version import Version


def is_older(package, min_version):
    return Version(version(package)) < Version(min_version)


def needs(package, min_version, reason):
    return pytest.mark.skipif(is_older(package, min_version), reason=f"before {min_version}, {package} {reason}")
