"""A module per family, each with a list of WORKLOADS."""

from bench.workloads import generative, knn, linear, tree

WORKLOADS = {workload.name: workload for family in (knn, linear, generative, tree) for workload in family.WORKLOADS}
