"""A PyTorch module is a model as it is."""

import copy

import numpy as np
import pandas as pd
import pytest

import flowshap as fs

torch = pytest.importorskip("torch", reason="PyTorch is an extra: make test EXTRAS=text")
nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def marginal(model, X, background, **options):
    return fs.explain(model, X, background, approach="marginal", **options)


def as_function(net, dtype=torch.float32):
    twin = copy.deepcopy(net).eval()
    return lambda rows: twin(torch.tensor(np.array(rows), dtype=dtype)).detach().numpy()


def test_a_module_in_training_is_evaluated_and_left_as_it_was():
    layers = nn.ReLU(inplace=True), nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Tanh()
    net, X = nn.Sequential(*layers, nn.Linear(8, 1)), torch.randn(20, 4, requires_grad=True)
    net[2].eval()
    before, rows = copy.deepcopy(net.state_dict()), X.detach().clone().numpy()
    stream = torch.get_rng_state()
    result = marginal(net, X[:3], X)
    np.testing.assert_allclose(
        result.values, marginal(as_function(net), rows[:3], rows).values, atol=1e-6
    )
    assert [layer.training for layer in net] == [True, True, False, True, True, True]
    assert all(torch.equal(before[name], own) for name, own in net.state_dict().items())
    assert torch.equal(stream, torch.get_rng_state()) and torch.is_grad_enabled()
    np.testing.assert_array_equal(X.detach(), rows)
    with pytest.raises(RuntimeError, match="shapes"):
        marginal(net, X[:1, :3], X[:, :3])
    assert net.training


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_a_linear_layer_of_any_dtype_has_its_closed_form(dtype):
    net = nn.Linear(3, 1, bias=False, dtype=dtype)
    net.weight.data[:] = torch.tensor([2, -1, 0.5])
    X = torch.randint(-4, 5, (8, 3))
    truth = (X[:2] - X.double().mean(0)) * torch.tensor([2, -1, 0.5])
    frame = pd.DataFrame(X.numpy(), columns=["c", "a", "b"]).astype({"a": "Int64"})
    for data in (X, X.to(dtype), X.double().numpy(), frame):
        np.testing.assert_allclose(marginal(net, data[:2], data).values, truth, atol=1e-12)


def test_an_embedding_gets_integers_that_occur():
    net = nn.Sequential(nn.Embedding(100, 1), nn.Flatten(), nn.Linear(3, 1))
    tokens = torch.randint(0, 10, (200, 1)) * 10 + torch.randint(0, 2, (200, 3)) * 5
    terms = (net[0](tokens)[..., 0] * net[2].weight).detach()
    result = marginal(net, tokens[:2], tokens)
    np.testing.assert_allclose(result.values, (terms - terms.mean(0))[:2], atol=1e-6)
    seen = set()
    net.register_forward_pre_hook(lambda _, inputs: seen.update(inputs[0].unique().tolist()))
    assert fs.explain(net, tokens[:2], tokens).info["approach"] == "mixture"
    assert seen <= set(tokens.unique().tolist())


def test_flow_and_sage_take_a_module():
    net = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
    data = pd.DataFrame(torch.randn(30, 2).cumsum(1).double().numpy(), columns=["a", "b"])
    graph = fs.CausalGraph([("a", "b")], mechanisms="linear").fit(data, refits=0)
    flows = [fs.explain_flow(m, data[:2], data, graph).values for m in (net, as_function(net))]
    np.testing.assert_allclose(*flows, atol=1e-6)
    X = torch.tensor(data.to_numpy())
    tables = [
        fs.sage(m, rows, rows[:, 0], rows, approach="marginal").importance
        for m, rows in ((net, X), (as_function(net), X.numpy()))
    ]
    np.testing.assert_allclose(*tables, atol=1e-6)


def test_images_reach_a_module_in_bounded_batches_and_a_function_as_tensors():
    net = nn.Sequential(nn.Conv2d(3, 2, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(32, 3))
    X, sizes = torch.rand(16, 3, 32, 32), []
    quarters = torch.arange(32)[:, None] // 16 * 2 + torch.arange(32) // 16
    twin = fs.explain(as_function(net), X[:1].numpy(), X.numpy(), groups=quarters)
    function = fs.explain(lambda images: net(images), X[0], list(X), groups=quarters)
    net.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    result = fs.explain(net, X[:1], X, groups=quarters)
    assert result.values.shape == (1, 3, 32, 32, 3) and 1 < max(sizes) < 200 < sum(sizes)
    for other in (twin, function):
        np.testing.assert_allclose(result.credit, other.credit, atol=1e-6)


def test_only_a_last_softmax_or_sigmoid_makes_probabilities():
    X = torch.randn(5, 2)
    logits = nn.Linear(2, 2)
    assert marginal(logits, X, X).scale == "prediction"
    binary = marginal(nn.Sequential(logits, nn.Softmax(-1)), X, X)
    assert (binary.scale, binary.classes) == ("probability", (1,))
    np.testing.assert_allclose(binary.predictions, logits(X).softmax(-1)[:, 1].detach(), 1e-6)
    assert marginal(nn.Sequential(logits, nn.Sigmoid()), X, X).values.shape == (5, 2, 2)


def test_what_a_module_cannot_take_or_give_is_named():
    with pytest.raises(fs.FlowshapError, match="returned a tuple"):
        fs.explain(nn.GRU(2, 1, batch_first=True), torch.ones(1, 3, 2), torch.zeros(1, 3, 2))
    frame = pd.DataFrame({"age": [1.0, 2], "town": ["a", "b"]})
    with pytest.raises(fs.FlowshapError, match="column 'town'"):
        marginal(nn.Linear(2, 1), frame, frame)
