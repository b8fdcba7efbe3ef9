"""A module per subject, each with a list of WORKLOADS."""

from bench.workloads import batch, evaluation, generative, knn, linear, tree

MODULES = knn, linear, generative, tree, evaluation, batch
WORKLOADS = {workload.name: workload for module in MODULES for workload in module.WORKLOADS}
