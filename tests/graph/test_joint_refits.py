"""One rule for all of a mechanism's refits, against each refit by itself."""

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from flowshap.graph.draws import NoiseDraws

N_ROWS, N_REFITS = 1_200, 6


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    age, job = rng.uniform(20, 70, N_ROWS), rng.choice(list("abc"), N_ROWS)
    lift = (age - 45) / 15 + (job == "a")
    noise = rng.normal(size=(6, N_ROWS))
    return pd.DataFrame(
        {
            "age": age,
            "job": job,
            "line": lift + noise[0],
            "claims": np.maximum(lift + noise[1], 0) ** 2,
            "visits": rng.poisson(np.exp(lift / 2)),
            "plan": np.select([lift + noise[2] > 1, noise[3] > 0], ["gold", "silver"], "none"),
            "lab": np.where(lift + noise[4] > 1, np.nan, np.exp(lift / 3 + noise[5] / 2)),
        }
    )


@pytest.mark.parametrize("mechanisms", ["auto", {"line": "linear", "plan": "linear"}])
def test_it_gives_what_each_refit_gives(people, mechanisms):
    causes = dict.fromkeys(people.columns[2:], ("age", "job"))
    graph = fs.CausalGraph(causes, mechanisms=mechanisms).fit(people, refits=N_REFITS)
    solver = fs.FlowExplainer(lambda rows: rows["line"], people, graph)._solver
    fitted, rng = solver.equations, np.random.default_rng(1)
    values = solver._bound_for(None).background.typical[:, :300]
    refit = np.sort(rng.integers(N_REFITS, size=300))
    every = np.arange(300, dtype=np.uint32)
    # Each row takes the causes of another that is under the same refit.
    other = np.concatenate([rng.permutation(every[refit == own]) for own in range(N_REFITS)])
    assert len(fitted.joint_refits) == 6

    for variable, joint in fitted.joint_refits.items():
        cells, observed = values[fitted.of[variable].parents].T, values[variable]
        uniforms = rng.random((300, joint.law.n_uniforms))
        outputs = joint.predict(np.c_[cells, refit])
        noise = joint.law.draw(observed, outputs, NoiseDraws(every, uniforms, every))
        found = joint.law.mix(outputs, other, noise, every)
        assert (found != observed).any()
        for number in range(N_REFITS):
            rule, own = fitted.refitted(number).of[variable].rule, refit == number
            noise = rule.law.estimate_noise(observed[own], rule.predict(cells[own]), uniforms[own])
            expected = rule.law.apply(rule.predict(cells[other[own]]), noise)
            np.testing.assert_allclose(found[own], expected, rtol=1e-12, atol=1e-12)


def test_no_refit_loses_an_effect_that_parts_two_levels_cleanly():
    rng = np.random.default_rng(0)
    days = pd.DataFrame(
        {"weekday": rng.integers(7, size=5_000), "holiday": rng.random(5_000) < 0.03}
    )
    days["working"] = days["weekday"].between(1, 5) & ~days["holiday"]
    graph = fs.CausalGraph({"working": ["weekday", "holiday"]}).fit(days, refits=48)
    flow = fs.explain_flow(lambda rows: 1.0 * rows["working"], days[:10], days, graph)
    assert flow.fit_std.max() < 0.02
