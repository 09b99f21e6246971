"""Attention, normalisation, maxima and products in a form."""

import numpy as np
import pytest
from scipy import sparse

import uamp
from nonlinear import KINDS, Nonlinear
from oracle import assert_close
from uamp.models.form.evaluation import Gradient, Magnitudes, Recording, Tangent, evaluate
from uamp.models.form.groups import Groups
from uamp.models.form.jacobians import Linearising, with_jacobians
from uamp.models.form.operations import INPUT, Aggregate, Attention, LinearMap, Maximum, Normalise, Product
from uamp.models.form.shapes import checked_form
from uamp.models.form.simplify import simplified
from uamp.models.form.walk import backward, forward
from uamp.models.receptive.field import receptive_field
from uamp.models.receptive.subgraphs import Subgraphs

SEEDS = range(8)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_forward_pass_equals_plain_loops_also_when_simplified_repeated_or_saved(seed, tmp_path):
    case = Nonlinear(seed)
    model, graph, x, _ = case.arguments
    batch = case.rng.normal(size=(3, *x.shape))
    expected = case.logits(batch)
    assert_close(evaluate(model.form, batch.swapaxes(0, 1)).swapaxes(0, 1), expected)
    assert_close(evaluate(checked_form(simplified(model.form).inputs_of, x.shape)[0], batch[0]), expected[0])
    assert_close(evaluate(model.form.repeated(3), np.vstack(batch)), np.vstack(expected))
    uamp.save_model(model, tmp_path / "model.safetensors")
    assert_close(uamp.load_model(tmp_path / "model.safetensors")(graph, batch[0]), expected[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_fields_and_subgraphs_keep_the_outputs_and_know_the_rows_of_each_value(seed):
    case, nodes = Nonlinear(seed), np.array([7, 0, 3])
    expected = case.logits(case.arguments[2])
    for node in range(case.nodes):
        assert_close(receptive_field(*case.arguments, [node]).logits(), expected[[node]])
    field = receptive_field(*case.arguments, None)
    subgraphs, whole, own = Subgraphs.of(field.form, nodes), Recording(), Recording()
    forward(field.form, whole, field.inputs)
    assert_close(forward(subgraphs.form, own, field.inputs[subgraphs.sources.rows]), expected[nodes])
    assert field.widths[-1] == 3
    assert len(own.operands) == len(KINDS)
    for op, operands in own.operands.items():
        for x, rows, all_rows in zip(
            operands, subgraphs.operands[op], whole.operands[subgraphs.original[op]], strict=True
        ):
            assert_close(x, all_rows[rows.rows])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_linearisation_equals_differences_forwards_and_backwards(seed):
    case = Nonlinear(seed, activations=["tanh"])
    model, _, x, _ = case.arguments
    points, change = case.rng.normal(size=(2, 2, *x.shape))
    expected = (case.logits(points + 1e-6 * change) - case.logits(points - 1e-6 * change)) / 2e-6
    coefficients = case.rng.normal(size=expected.shape)
    forward(model.form, at := Linearising(), points.swapaxes(0, 1))
    linear = with_jacobians(model.form, at.factors)

    def sloped(op, change):
        return change * op.activation.slope(at.pre_activations[op])

    found = forward(linear, Tangent(sloped), change.swapaxes(0, 1)).swapaxes(0, 1)
    np.testing.assert_allclose(found, expected, atol=1e-7)
    gradient = backward(linear, Gradient(sloped), coefficients.swapaxes(0, 1)).swapaxes(0, 1)
    np.testing.assert_allclose((gradient * change).sum(), (coefficients * expected).sum(), atol=1e-7)


def test_empty_groups_and_rows_of_zeros_give_zero_and_huge_scores_do_not_overflow():
    none, x = Groups.by_index(np.zeros(0, int), 2), np.zeros((1, 2))
    for op, inputs in (
        (Maximum(none), [INPUT]),
        (Attention(none, none, 2), [INPUT] * 2),
        (Normalise(), [INPUT]),
    ):
        form, shape = checked_form({op: inputs}, x.shape)
        assert_close(forward(form, at := Linearising(), x), np.zeros(shape))
        assert_close(backward(with_jacobians(form, at.factors), Gradient(None), np.ones(shape)), x)
    both = Groups.by_index(np.zeros(2, int), 1)
    form, _ = checked_form({Attention(both, both, 1): [INPUT, INPUT]}, (2, 1))
    assert evaluate(form, np.array([[-1e5], [1e5]])) == 1e5


@pytest.mark.parametrize("kind", KINDS)
def test_the_passes_that_take_only_activations_refuse_by_name(kind):
    model, _, x, _ = Nonlinear(0, [kind]).arguments
    for walk, rules, start in (
        (forward, Tangent, x),
        (forward, Magnitudes, x),
        (backward, Gradient, x[:, :3]),
    ):
        with pytest.raises(uamp.UampError, match=f"no rule for the operation {kind.title()}"):
            walk(model.form, rules(lambda op, change: change), start)


def groups(starts, members, rows=3):
    return Groups.of(np.array(starts), np.array(members), rows)


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        (Maximum(groups([0, 2], [0, 3])), "x"),
        (Maximum(groups([0, 2], [0, -1])), "x"),
        (Maximum(groups([0, 3], [0, 1])), "x"),
        (Maximum(groups([0, 3, 2], [0, 1])), "x"),
        (Maximum(groups([0, 2], [0, 1], 2)), "x"),
        (Attention(groups([0, 1, 2], [0, 1]), groups([0, 2, 2], [0, 1]), 2), "x x"),
        (Attention(groups([0, 2], [0, 1]), groups([0, 2], [0, 1]), 1), "x x"),
        (Attention(groups([0, 2], [0, 1]), groups([0, 2], [0, 1]), 2), "x wide"),
        (Normalise(epsilon=-1), "x"),
        (Product(), "x short"),
        (Product(), "x x x"),
    ],
)
def test_an_operation_that_does_not_fit_is_refused(op, inputs):
    values = {"x": INPUT, "wide": LinearMap(np.ones((2, 3))), "short": Aggregate(sparse.csr_array((1, 3)))}
    steps = {values["wide"]: [INPUT], values["short"]: [INPUT], op: [values[each] for each in inputs.split()]}
    with pytest.raises(uamp.UampError, match=f"{type(op).__name__} cannot take"):
        checked_form(steps, (3, 2))
