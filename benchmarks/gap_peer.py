"""DoWhy's account of the Adult gap. It runs in an environment of its own, as DoWhy needs an older
SciPy than flowshap's tests are pinned to.

    python benchmarks/gap_peer.py FOLDER

The folder holds first.csv, second.csv and edges.json. The column `score` is the model's output.
"""

import json
import sys
import time
from pathlib import Path


def main(folder: Path) -> None:
    import networkx as nx
    import numpy as np
    import pandas as pd
    from dowhy import gcm

    first, second = (pd.read_csv(folder / f"{name}.csv") for name in ("first", "second"))
    graph = nx.DiGraph([tuple(edge) for edge in json.loads((folder / "edges.json").read_text())])
    gcm.config.disable_progress_bars()
    gcm.config.set_default_n_jobs(1)
    gcm.util.general.set_random_seed(0)
    start = time.process_time()
    model = gcm.ProbabilisticCausalModel(graph)
    for node in graph:
        if not graph.in_degree(node):
            mechanism = gcm.EmpiricalDistribution()
        elif pd.api.types.is_numeric_dtype(first[node]):
            mechanism = gcm.AdditiveNoiseModel(gcm.ml.create_hist_gradient_boost_regressor())
        else:
            mechanism = gcm.ClassifierFCM(
                gcm.ml.create_logistic_regression_classifier(max_iter=1000)
            )
        model.set_causal_mechanism(node, mechanism)
    credit = gcm.distribution_change(
        model,
        second,
        first,
        "score",
        difference_estimation_func=lambda old, new: np.mean(new) - np.mean(old),
        auto_assignment_quality=None,
    )
    seconds = time.process_time() - start
    print(json.dumps({"seconds": seconds, "credit": {k: float(v) for k, v in credit.items()}}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
