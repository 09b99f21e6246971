"""`uamp.report`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from numpy.typing import ArrayLike

from uamp._util.checks import check_delta
from uamp._util.deadline import deadline, time_left
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.artifacts import replacing
from uamp.models.inputs import GivenFeatures, Stack
from uamp.models.model import Model, ready_model
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise
from uamp.reporting.report.details import Details
from uamp.reporting.report.findings import Findings
from uamp.reporting.report.overview import LEAST_SAMPLE, charts, headline
from uamp.reporting.report.request import (
    FeatureNames,
    Request,
    checked_names,
    checked_truth,
    flipped_inputs,
    named_features,
)
from uamp.specification.attacker import Attacker, Limits, Mask

DETAIL_BYTES = 4_500_000  # With Plotly's 4.8 MB, the page stays under 10 MB.
PAGE_SHARE, LEAST_DETAILED = 0.25, 200  # Beyond so many nodes, the table may take this share of `seconds`.


def report(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    path: str | PathLike[str],
    labels: ArrayLike | None = None,
    nodes: ArrayLike | None = None,
    *,
    delta: float = 0.05,
    norm: float | None = None,
    mask: Mask | None = None,
    limits: Limits | None = None,
    feature_names: FeatureNames | None = None,
    class_names: Sequence[str] | None = None,
    seconds: float = 60,
) -> Path:
    """Write one HTML page on which predictions the noise can change, and why. It opens offline.

    The report picks the methods that fit the model and the noise, and says what it left out.

    Args:
        path: the page's file, which ends in `.html`. It is also what this returns.
        labels: the true class of every node, or -1 for a node without one.
        nodes: node numbers, names or a boolean mask, to report on these only.
        delta: the probability that a claim about one node fails. A node counts as fragile if the noise
            changes its label with a higher probability.
        norm: of the radii: 0, 1, 2 or `numpy.inf`. None is 2, but for `FlipNoise` it counts flipped bits.
        mask: True where an attacker can touch, as in `Linear`. None for everywhere.
        limits: (low, high), the range that an attacker must keep the features in. `norm=0` needs it.
        feature_names: the features' names, if the model does not have them. A dict for several inputs.
        class_names: the classes' names, in the order of the outputs, if the model does not have them.
        seconds: about how long the report may take after the error bars. The radii then cover the most
            fragile nodes and a random sample. With `numpy.inf` every node gets its radii.
    """
    if (path := Path(path)).suffix.lower() not in (".html", ".htm"):
        raise UampError(f"the report's path must end in .html, not be {path}")
    if not isinstance(seconds, Real) or not seconds > 0:
        raise UampError(f"`seconds=` must be positive, not {seconds!r}")
    check_delta(delta)
    model = ready_model(model, graph, features)
    model = replace(
        model,
        class_names=checked_names(class_names, model.num_labels, "class_names") or model.class_names,
    )
    rows = np.unique(model.output_rows(graph, nodes))
    truth = checked_truth(labels, model, len(model.output_rows(graph, None)))[rows]
    inputs, stack = model.check_features(graph, features), model.stack_on(graph)
    stack.noise(noise)  # It checks the noise and its names.
    names = named_features(model, stack, feature_names)
    if attacker := _attacker(stack, noise, norm, mask, limits):
        attacker.allowed(stack)  # A mask that does not fit fails before the work.
    request = Request(model, graph, inputs, noise, names, rows, truth, delta, attacker)
    with replacing(path) as temporary:  # A path that cannot be written fails before the work.
        found = Findings.of(request, seconds)
        with deadline(found.finished + PAGE_SHARE * seconds):
            temporary.write_text(_page(found), encoding="utf-8")
    return path


def _attacker(
    stack: Stack, noise: GivenNoise, norm: float | None, mask: Mask | None, limits: Limits | None
) -> Attacker | None:
    if isinstance(noise, EdgeNoise):
        if norm or mask is not None or limits is not None:
            raise UampError(
                "with noise on the edges a radius counts edges, so it takes no `norm=`, `mask=` or `limits=`"
            )
        return None
    if (bits := flipped_inputs(stack, noise)) and not norm:
        mask = dict.fromkeys(bits, True) if mask is None and len(bits) < len(stack.inputs) else mask
        norm, limits = 0, (0, 1) if limits is None else limits
    return Attacker(norm=2 if norm is None else norm, mask=mask, limits=limits)


def _page(found: Findings) -> str:
    from plotly.offline import get_plotlyjs

    templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    templates.filters["count"] = "{:,.0f}".format
    details, request = list(_within_limit(Details(found))), found.request
    return templates.get_template("page.html").render(
        found=found,
        request=request,
        n=headline(found),
        charts=charts(found),
        details=",".join(details),
        detailed=len(details),
        on_edges=isinstance(request.noise, EdgeNoise),
        least_sample=LEAST_SAMPLE,
        plotly=get_plotlyjs(),
    )


def _within_limit(details: Details) -> Iterator[str]:
    room = DETAIL_BYTES
    for count, node in enumerate(details):
        text = htmlsafe_json_dumps(node, separators=(",", ":"), allow_nan=False)
        if (room := room - len(text) - 1) < 0 or (count >= LEAST_DETAILED and time_left() < 0):
            return
        yield text
