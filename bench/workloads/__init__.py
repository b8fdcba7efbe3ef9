"""The benchmark's workloads. Each module covers one subject, and has a list named WORKLOADS.

`bench/workload.py` defines a workload, its peers, its floor and its checks.
"""

from bench.workloads import (
    batch,
    detector,
    evaluation,
    forest,
    generative,
    inference,
    knn,
    knn_text,
    linear,
    linear_wide,
    parquet,
    record,
    script,
    tagger,
    text,
    tree,
)

MODULES = (
    knn,
    knn_text,
    linear,
    linear_wide,
    inference,
    generative,
    tree,
    forest,
    evaluation,
    text,
    tagger,
    detector,
    record,
    script,
    batch,
    parquet,
)
WORKLOADS = {workload.name: workload for module in MODULES for workload in module.WORKLOADS}
