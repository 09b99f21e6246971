"""Run a traced program without PyTorch.

What depends on the graph alone is computed in NumPy. What depends on the inputs is built up as a form.
So no layer and no normalisation needs code of its own.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.form.dag import Form
from uamp.models.form.operations import INPUT
from uamp.models.form.shapes import Shape, checked_form
from uamp.models.form.simplify import simplified
from uamp.models.form.symbolic import SymbolicMatrix
from uamp.models.inputs import Stack
from uamp.models.program.activation_rules import ACTIVATION_RULES
from uamp.models.program.arithmetic_rules import ARITHMETIC
from uamp.models.program.array_rules import ARRAY_RULES
from uamp.models.program.attention_rules import ATTENTION_RULES
from uamp.models.program.maximum_rules import MAXIMUM_RULES
from uamp.models.program.norm_rules import NORM_RULES
from uamp.models.program.pending import Pending
from uamp.models.program.scatter_rules import SCATTER_RULES
from uamp.models.program.shape_rules import SHAPE_RULES
from uamp.models.program.traced import Traced, Untraceable, selection

RULES = (
    ARITHMETIC | ACTIVATION_RULES | SHAPE_RULES | SCATTER_RULES | ATTENTION_RULES | NORM_RULES | MAXIMUM_RULES
)
KINDS = {
    "native_layer_norm": "LayerNorm over more than a row",
    "native_group_norm": "GroupNorm",
    "_local_scalar_dense": "Python code that reads a value",
}


@dataclass(frozen=True, eq=False)
class Step:
    """An ATen operation, or one of uamp's, such as `input`, `graph`, `constant`, `size` or `expect`."""

    name: str
    operands: dict[str, Any] = field(repr=False)
    """By their names in ATen, but the first is always `x`. Earlier steps stand for their results."""
    place: str = ""
    """The modules that it was called from."""

    @property
    def reads(self) -> list["Step"]:
        return [each for each in leaves(self.operands) if isinstance(each, Step)]


@dataclass(frozen=True, eq=False)
class Program:
    steps: list[Step]
    """The output is the last."""

    @classmethod
    def of(cls, output: Step, checks: Iterable[Step] = ()) -> Self:
        """Values that reach neither the output nor a check do not count."""
        ordered: dict[Step, None] = {}
        waiting = [Step("matrix", {"x": output}), *checks]
        while waiting:
            if missing := [each for each in waiting[-1].reads if each not in ordered]:
                waiting += reversed(missing)
            else:
                ordered[waiting.pop()] = None
        return cls(list(ordered))

    def mapped(self, weight: np.ndarray, bias: np.ndarray) -> Self:
        """With one more linear layer on its outputs."""
        factor, shift = (Step("constant", {"x": each}) for each in (weight, bias))
        layer = Step("addmm", {"x": shift, "mat1": self.steps[-1], "mat2": factor, "beta": 1, "alpha": 1})
        return type(self)([*self.steps, factor, shift, layer])

    def form_on(self, stack: Stack) -> tuple[Form, Shape]:
        """The form on the stack's graph, and its output's shape."""
        whole, values = SymbolicMatrix({}, INPUT, *stack.shape), {}  # type: ignore[var-annotated]
        own: dict[str, Callable[..., Any]] = {
            "input": lambda x: traced_input(whole, stack, x),
            "graph": lambda x: _part_of(stack.graph, x),
        }
        for step in self.steps:
            operands = replaced(step.operands, lambda each: values[each] if isinstance(each, Step) else each)
            values[step] = own[step.name](**operands) if step.name in own else step_result(step, operands)
        if not isinstance(output := values[self.steps[-1]], Traced):
            raise Untraceable("its output does not come from the features by PyTorch's operations")
        last = output.matrix.value  # It may add a step.
        return checked_form(simplified(Form(whole.steps).up_to(last)).inputs_of, stack.shape)


def leaves(operands: Any) -> list[Any]:
    if isinstance(operands, Mapping | list):
        parts = operands.values() if isinstance(operands, Mapping) else operands
        return [leaf for part in parts for leaf in leaves(part)]
    return [operands]


def replaced(operands: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied to each of the `leaves`, in their order."""
    if isinstance(operands, Mapping):
        return {name: replaced(each, change) for name, each in operands.items()}
    return [replaced(each, change) for each in operands] if isinstance(operands, list) else change(operands)


def step_result(step: Step, operands: dict[str, Any]) -> Any:
    where = f" in {step.place}" * bool(step.place)
    if step.name == "unknown":
        raise Untraceable(operands["why"] + where)
    traced = any(isinstance(each, Traced) for each in leaves(operands))
    pending = next((each for each in leaves(operands) if isinstance(each, Pending)), None)
    try:
        with np.errstate(all="ignore"):  # A degree of zero gives an infinite factor, which is then masked.
            if pending:
                result = pending.after(step.name, operands, RULES.get(step.name))
            else:
                result = (RULES if traced else ARRAY_RULES)[step.name](**operands)
    except UampError:
        raise
    except (Untraceable, LookupError, TypeError, ValueError, AttributeError) as error:
        # The others are what a variant of an operation raises that its rule does not know.
        kind = (isinstance(error, Untraceable) and str(error)) or KINDS.get(step.name)
        if pending and not kind:
            raise Untraceable(pending.obstacle) from error
        raise Untraceable(f"it uses {step.name.strip('_')}{f' ({kind})' if kind else ''}{where}") from error
    if not isinstance(result, Pending):
        return result
    own = f"it uses {step.name.strip('_')} ({result.limit}){where}"
    return replace(result, obstacle=pending.obstacle if pending else own)


def traced_input(whole: SymbolicMatrix, stack: Stack, name: str) -> Traced:
    rows, channels = (
        np.arange(size)[part] for size, part in zip(stack.shape, stack.places[name], strict=True)
    )
    x = Traced(whole, stack.shape, 0).with_channels(channels, (whole.rows, len(channels)), 0)
    return x if len(rows) == whole.rows else x.with_rows(selection(rows, whole.rows))


def _part_of(graph: Graph, name: str) -> Any:
    if name == "dense":
        check_memory(8.0 * graph.num_nodes**2, "this model's dense adjacency", "use a smaller graph")
        return graph.listed_adjacency().toarray()
    if name == "sparse":  # With its zeros, which count in a mean.
        return sparse.csr_array((graph.weights, tuple(graph.edges.T[::-1])), (graph.num_nodes,) * 2)
    return {"index": graph.edges.T, "weights": graph.weights}[name]
