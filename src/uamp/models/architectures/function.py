"""`uamp.from_function`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uamp._util.checks import as_array, finite_array
from uamp.errors import UampError
from uamp.graphs.graph import Graph, check_graph
from uamp.models.architectures.opaque import Features, Function, OpaqueModel, Outputs, Pullback
from uamp.models.architectures.probes import Probes, Task
from uamp.models.form.dag import Form
from uamp.models.inputs import GivenFeatures, Matrix
from uamp.models.model import Model


def from_function(
    function: Callable[[Any], Any],
    graph: Graph,
    *,
    regression: bool | None = None,
    multilabel: bool | None = None,
    threshold: ArrayLike | None = None,
) -> Model:
    """An opaque model from a function in JAX, Equinox or NumPy. It is bound to `graph`, as `model.graph`.

    Args:
        function: from the (nodes, features) array to the logits. If it returns a JAX array, JAX gives its
            gradient. Otherwise finite differences do, for small inputs.
        regression, multilabel, threshold: as in `from_torch`.
    """
    check_graph(graph)
    if not callable(function) or hasattr(function, "named_parameters"):
        raise UampError(
            f"expected a function, not a {type(function).__name__}: uamp.from_torch takes a module"
        )
    task = Task(regression, multilabel, threshold)
    return _Function(function, graph, task, regression=bool(regression), multilabel=bool(multilabel))


@dataclass(frozen=True, eq=False, repr=False)
class _Function(Model):
    """It becomes an `OpaqueModel` when it first sees features, from which it learns its shapes."""

    function: Callable[[Any], Any]
    graph: Graph
    _task: Task
    _ready: list[OpaqueModel] = field(default_factory=list, repr=False)

    @property
    def num_features(self) -> int:
        return self._known().num_features

    @property
    def num_classes(self) -> int:
        return self._known().num_classes

    def __call__(self, graph: Graph, features: GivenFeatures) -> Outputs:
        return self.ready_for(graph, features)(graph, features)

    def form_on(self, graph: Graph) -> Form:
        return self._known().form_on(graph)

    def ready_for(self, graph: Graph, features: Any) -> OpaqueModel:
        if not self._ready:
            self._ready.append(self._probed(finite_array(features, "features")))
        return self._known().on(graph)

    def describe(self) -> str:
        return self._known().describe() if self._ready else "a function that has not been called yet"

    def _known(self) -> OpaqueModel:
        if not self._ready:
            raise UampError("a model from a function has no shapes until it has been called on features")
        return self._ready[0]

    def _probed(self, features: Features) -> OpaqueModel:
        if features.ndim != 2 or len(features) != self.graph.num_nodes:
            raise UampError(
                f"features have shape {features.shape}, but the graph has {self.graph.num_nodes} nodes"
            )
        first, jax = self.function(features.copy()), sys.modules.get("jax")
        outputs = finite_array(first, "the model's outputs")
        epsilon = float(np.finfo(np.result_type(as_array(first).dtype, np.float32)).eps)
        shape = Probes(features, [outputs], epsilon).matrix_shape([len(features)])

        def function(x: Features) -> Outputs:
            # Copies, in case the function writes to its input or reuses its result's memory.
            return as_array(self.function(x.copy())).astype(float).reshape(shape)

        def by_jax(x: Features) -> tuple[Outputs, Pullback]:
            y, pullback = sys.modules["jax"].vjp(self.function, x)
            return np.array(y, float).reshape(shape), lambda c: np.array(
                pullback(c.reshape(y.shape).astype(y.dtype))[0], float
            )

        probes = Probes.of(function, features, epsilon)
        probes.check_is_a_function(function)
        probes.check_task(shape, None, self._task)
        own = Function(function, by_jax if jax and isinstance(first, jax.Array) else None)
        return OpaqueModel(
            self.graph,
            {"x": Matrix("node", features.shape[1])},
            Matrix("node" if shape[0] == len(features) else "graph", shape[1], shape[0]),
            lambda _: own,
            "it is a function, whose operations uamp does not see",
            epsilon,
            why_bound="it is a function of the features alone",
            **self._task.fields(shape[1], None),
        )
