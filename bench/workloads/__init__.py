"""A module per subject, each with a list of WORKLOADS."""

from bench.workloads import batch, detector, evaluation, generative, knn, linear, parquet, record, tagger, text, tree

MODULES = knn, linear, generative, tree, evaluation, text, tagger, detector, record, batch, parquet
WORKLOADS = {workload.name: workload for module in MODULES for workload in module.WORKLOADS}
