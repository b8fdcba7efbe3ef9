"""Measure each cost. A floor that is missed shows in the report."""

import pytest


def test_cost(report, cost):
    try:
        report.add_cost(cost, cost.measure())
    except FileNotFoundError as absent:
        report.left_out.add(str(absent))
        pytest.skip(str(absent))
