"""One job of `first_release`, from standard input, under whichever flowshap is on the path."""

import json
import pickle
import sys
import time
import warnings

import flowshap as fs

if __name__ == "__main__":
    warnings.simplefilter("ignore", fs.FlowshapWarning)
    model, warm_up, rows, background, causes = pickle.load(sys.stdin.buffer)
    settings, found = {"tol": 0.01, "budget": 5_000_000, "n_jobs": 1}, {}
    explainers = {
        "explain": fs.Explainer(model, background, **settings),
        "explain_flow": fs.FlowExplainer(model, background, causes, **settings),
    }
    for call, explainer in explainers.items():
        explainer(warm_up)
        start = time.perf_counter()
        converged = explainer(rows).converged.mean()
        found[call] = time.perf_counter() - start, converged
    print(json.dumps(found))
