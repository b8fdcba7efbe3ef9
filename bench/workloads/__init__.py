"""A module per family, each with a list of WORKLOADS."""

from bench.workloads import knn

WORKLOADS = {workload.name: workload for family in (knn,) for workload in family.WORKLOADS}
