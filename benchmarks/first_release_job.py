"""One job of `first_release`, from standard input, under whichever flowshap is on the path."""

import json
import pickle
import sys
import timeit
import warnings
from functools import partial

import flowshap as fs

if __name__ == "__main__":
    warnings.simplefilter("ignore", fs.FlowshapWarning)
    model, rows, background, causes = pickle.load(sys.stdin.buffer)
    explainers = {
        "explain": fs.Explainer(model, background, tol=0.01, n_jobs=1),
        "explain_flow": fs.FlowExplainer(model, background, causes, tol=0.01, n_jobs=1),
    }
    found = {}
    for call, explainer in explainers.items():
        converged = explainer(rows).converged.mean()
        found[call] = min(timeit.repeat(partial(explainer, rows), number=1, repeat=2)), converged
    print(json.dumps(found))
