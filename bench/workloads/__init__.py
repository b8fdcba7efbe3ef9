"""A module per family, each with a list of WORKLOADS."""

from bench.workloads import knn, linear

WORKLOADS = {workload.name: workload for family in (knn, linear) for workload in family.WORKLOADS}
