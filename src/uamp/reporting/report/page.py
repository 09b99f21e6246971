"""`uamp.report`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from html import escape
from numbers import Real
from os import PathLike
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from numpy.typing import ArrayLike

from uamp._util.checks import check_count, check_delta
from uamp._util.deadline import deadline, time_left
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.artifacts import replacing
from uamp.models.inputs import GivenFeatures, Stack
from uamp.models.model import Model, ready_model
from uamp.models.receptive.fingerprint import Fingerprint
from uamp.models.receptive.opaque_field import any_field
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise, IndependentNoise
from uamp.reliability.calibration import Calibration
from uamp.reliability.calibration_files import load_calibration
from uamp.reporting.report.details import Details
from uamp.reporting.report.findings import Findings
from uamp.reporting.report.overview import LEAST_SAMPLE, charts, headline, short_name
from uamp.reporting.report.radii import SMOOTHING_DRAWS
from uamp.reporting.report.request import (
    FeatureNames,
    Request,
    checked_names,
    checked_truth,
    flipped_inputs,
    named_features,
)
from uamp.specification.attacker import Attacker, Limits, Mask
from uamp.specification.box import Box

DETAIL_BYTES = 4_500_000  # With Plotly's 4.8 MB, the page stays under 10 MB.
PAGE_SHARE, LEAST_DETAILED = 0.25, 200  # Beyond so many nodes, the table may take this share of `seconds`.
SUFFIXES = ".html", ".htm"


class PagePath(type(Path())):  # type: ignore[misc]
    """A notebook shows the page in place of its path. The frame keeps their scripts and styles apart."""

    def _repr_html_(self) -> str | None:
        if self.suffix.lower() not in SUFFIXES or not self.is_file():
            return None  # A path that is derived from this one has its class too.
        return (
            '<iframe title="uamp report" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 50rem; border: 0" '
            f'srcdoc="{escape(self.read_text("utf-8"))}"></iframe>'
        )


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
    below: ArrayLike | None = None,
    above: ArrayLike | None = None,
    within: GivenFeatures | None = None,
    calibration: Calibration | str | PathLike[str] | None = None,
    deletions: int = 3,
    title: str | None = None,
    seconds: float = 60,
) -> Path:
    """Write one HTML page on which predictions the noise can change, and why. It opens offline.

    The report picks the methods that fit the model and the noise, and says what it left out.

    Args:
        path: the page's file, which ends in `.html`. It is also what this returns, and a notebook shows it.
        labels: the true class of every node, or -1 for a node without one.
        nodes: node numbers, names or a boolean mask, to report on these only.
        delta: the probability that a claim about one node fails. A node counts as fragile if the noise
            changes its label, or takes it past a limit, with a higher probability.
        norm: of the radii: 0, 1, 2 or `numpy.inf`. None is 2, but for `FlipNoise` it counts flipped bits.
        mask: True where an attacker can touch, as in `Linear`. None for everywhere.
        limits: (low, high), the range that an attacker must keep the features in. `norm=0` needs it.
        feature_names: the features' names, if the model does not have them. A dict for several inputs.
        class_names: the names of the classes, or of a regression's outputs, if the model does not have them.
        below, above: for a regression, the limits that an output must not pass, as in `risk`.
        within: for a regression's ranges, how far each entry can move, as in `output_range`.
        calibration: this model's, from `calibrate`, or its file. It adds sets or intervals for the truth.
        deletions: the most deleted edges to consider for each node. 0 leaves that out.
        title: the page's heading.
        seconds: about how long the report may take after the error bars. The radii then cover the most
            fragile nodes and a random sample. With `numpy.inf` every node gets its radii.
    """
    if (path := Path(path)).suffix.lower() not in SUFFIXES:
        raise UampError(f"the report's path must end in .html, not be {path}")
    if not isinstance(seconds, Real) or not seconds > 0:
        raise UampError(f"`seconds=` must be positive, not {seconds!r}")
    check_delta(delta)
    check_count(deletions, "deletions", minimum=0)
    model = ready_model(model, graph, features)
    if model.multilabel:
        raise UampError(
            "the report needs one label for each row, and a multi-label model has one for each output. "
            "uamp.node_table, uamp.risk, uamp.certify and uamp.attack take such a model"
        )
    model = replace(
        model,
        class_names=checked_names(class_names, model.num_labels, "class_names") or model.class_names,
    )
    rows = np.unique(model.output_rows(graph, nodes))
    truth = checked_truth(labels, model, len(model.output_rows(graph, None)))[rows]
    inputs, stack = model.check_features(graph, features), model.stack_on(graph)
    stack.noise(noise)  # It checks the noise and its names.
    request = Request(
        model=model,
        graph=graph,
        features=inputs,
        noise=noise,
        feature_names=named_features(model, stack, feature_names),
        rows=rows,
        truth=truth,
        delta=delta,
        attacker=_attacker(stack, noise, norm, mask, limits),
        output_limits={name: x for name, x in (("below", below), ("above", above)) if x is not None},
        within=within,
        calibration=load_calibration(Path(calibration), model)
        if isinstance(calibration, str | PathLike)
        else calibration,
        deletions=int(deletions),
    )
    _check(request)
    with replacing(path) as temporary:  # A path that cannot be written fails before the work.
        found = Findings(request, seconds)
        with deadline(found.seconds_left + PAGE_SHARE * seconds):
            temporary.write_text(_page(found, title), encoding="utf-8")
    return PagePath(path)


def _attacker(
    stack: Stack, noise: GivenNoise, norm: float | None, mask: Mask | None, limits: Limits | None
) -> Attacker:
    if not isinstance(noise, EdgeNoise) and (bits := flipped_inputs(stack, noise)) and not norm:
        mask = dict.fromkeys(bits, True) if mask is None and len(bits) < len(stack.inputs) else mask
        norm, limits = 0, (0, 1) if limits is None else limits
    return Attacker(norm=2 if norm is None else norm, mask=mask, limits=limits)


def _check(request: Request) -> None:
    """A stage would only note an option that does not fit, and after all the work before it."""
    model, rows = request.model, request.rows
    request.attacker.allowed(request.stack)
    if request.output_limits and not request.has_claim.any():
        raise UampError(f"`below=` and `above=` give none of the chosen {model.row_kind}s a limit")
    if request.within is not None:
        if not model.regression:
            raise UampError("`within=` is for the ranges of a regression, and this model gives labels")
        Box.within(request.within, any_field(*request.inputs, IndependentNoise(0), rows[:1]), request.stack)
    if (calibration := request.calibration) is None:
        return
    if not isinstance(calibration, Calibration):
        raise UampError(
            f"`calibration=` takes what uamp.calibrate returns, or its file, not {calibration!r:.40}"
        )
    both = model, ready_model(calibration.model, request.graph, request.features)
    ours, theirs = (Fingerprint.of(each, request.graph, request.features, rows) for each in both)
    if not ours.matches(theirs) or len({(each.regression, *each.threshold) for each in both}) > 1:
        raise UampError("`calibration=` is another model's, whose errors say nothing about this one's")


def _page(found: Findings, title: str | None) -> str:
    from plotly.offline import get_plotlyjs

    templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {"count": "{:,.0f}".format, "short": short_name}
    details = Details(found)
    nodes = list(_within_limit(details))
    return templates.get_template("page.html").render(
        found=found,
        request=found.request,
        title=title,
        today=date.today().isoformat(),
        n=headline(found),
        charts=charts(found),
        columns=details.columns,
        details=",".join(nodes),
        detailed=len(nodes),
        on_edges=isinstance(found.request.noise, EdgeNoise),
        least_sample=LEAST_SAMPLE,
        smoothing_draws=SMOOTHING_DRAWS,
        plotly=get_plotlyjs(),
    )


def _within_limit(details: Details) -> Iterator[str]:
    room = DETAIL_BYTES
    for count, node in enumerate(details):
        text = htmlsafe_json_dumps(node, separators=(",", ":"), allow_nan=False)
        if (room := room - len(text) - 1) < 0 or (count >= LEAST_DETAILED and time_left() < 0):
            return
        yield text
