"""What a report says about each of its most fragile nodes."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR
from itertools import compress

import numpy as np

from uamp._util.gaussian import clipped_root
from uamp.reporting.report.findings import Findings
from uamp.reporting.report.overview import Json, degrees, number, short_name

MOST_OUTPUTS = 10
MOST_NEIGHBOURS = 20
VALUE_DIGITS, ALL_DIGITS = 6, 12
NO_PAIRS = np.empty((0, 2), int)


class Details:
    def __init__(self, found: Findings) -> None:
        self.found, self.request = found, found.request
        self.adjacency, self.degrees = self.request.graph.listed_adjacency(), degrees(self.request.graph)
        self.labels, count = self.request.outputs.argmax(axis=1), self.request.graph.num_nodes
        self.codes = np.append(np.sort(self.request.graph.edges @ [count, 1]), count**2)
        limited = np.isfinite(self.request.limit_values).any(axis=(0, 1))
        shown = np.sort(np.argsort(~limited, kind="stable")[:MOST_OUTPUTS])
        self.columns: list[int] = shown.tolist() * self.request.model.regression
        """A regression's outputs in the table. Those with limits have a place first."""

    def __iter__(self) -> Iterator[Json]:
        return map(self._of, self.found.detailed.tolist())

    def _of(self, position: int) -> Json:
        found, request, row = self.found, self.request, int(self.request.rows[position])
        low, high = _outwards(found.fragility.interval[:, position], 2) or (None, None)
        details: Json = {
            "row": row,
            "name": short_name(request.name_of_row(row)),
            "degree": int(self.degrees[row]) if request.model.row_kind == "node" else None,
            "risk": number(found.fragility.risk[position]),
            "low": low,
            "high": high,
            "around": self._neighbourhood(position),
        }
        details |= self._values(position) if request.model.regression else self._labels(position)
        if explained := found.explanations.each.get(position):
            details["covered"] = number(explained.covered)
        if explained and explained.by_feature:
            pairs = zip(*explained.by_feature, strict=True)
            details["features"] = [
                [short_name(request.feature_names[k]), number(share)] for k, share in pairs
            ]
        return details | self._radii(position)

    def _radii(self, position: int) -> Json:
        """Rounded so that a proved radius is still proved, and an attack still succeeds."""
        radii, pairs = self.found.radii, self.found.radii.breaking.get(position)
        digits = ALL_DIGITS if self.request.attacker.norm == 0 else 3
        link = " → " if radii.directed else " ↔ "
        return {
            "radius": number(radii.certified[position], ROUND_FLOOR, digits),
            "vote": number(radii.vote[position], ROUND_FLOOR),
            "attack": number(radii.attack[position], ROUND_CEILING, digits),
            "deletions": number(radii.deletions[position], digits=ALL_DIGITS),
            "breaking": None
            if pairs is None
            else [link.join(short_name(self.request.name_of(end)) for end in pair) for pair in pairs],
        }

    def _labels(self, position: int) -> Json:
        found, names, truth = self.found, self.request.class_names, self.request.truth[position]
        assert found.fragility.margins is not None
        margin, mean = found.fragility.margins.iloc[position], found.moments.mean[position]
        leading = np.argsort(-mean, kind="stable")[:MOST_OUTPUTS]
        details: Json = {
            "label": short_name(margin["label"]),
            "truth": short_name(names[truth]) if truth >= 0 else None,
            "runner_up": short_name(margin["runner_up"]),
            "margin": number(margin["margin"]),
            "margin_std": number(margin["margin_std"]),
            "outputs": [self._error_bar(position, k) for k in leading],
        }
        if position in found.calibrated:
            details["set"] = [short_name(name) for name in compress(names, found.calibrated[position])]
        return details

    def _values(self, position: int) -> Json:
        """The table's outputs, and the one in most danger."""
        found, request = self.found, self.request
        focus = int(found.fragility.specification[position].argmax())
        shown, intervals = list(dict.fromkeys([*self.columns, focus])), found.calibrated.get(position)
        outputs = [
            [
                *self._error_bar(position, k),
                number(request.outputs[request.rows[position], k], digits=VALUE_DIGITS),
                [
                    number(x, digits=VALUE_DIGITS) if np.isfinite(x) else None
                    for x in request.limit_values[:, position, k]
                ],
                _outwards(found.ranges[position, k, :2]),
                [number(end, digits=VALUE_DIGITS) for end in found.ranges[position, k, 2:]],
                None if intervals is None else _outwards(intervals[k]),
            ]
            for k in shown
        ]
        return {"outputs": outputs, "focus": shown.index(focus)}

    def _error_bar(self, position: int, output: int) -> list[object]:
        moments, entry = self.found.moments, (position, output)
        assert moments.std_error is not None
        name = self.request.class_names[output - moments.mean.shape[1]]  # One logit is the second class's.
        return [
            short_name(name),
            number(moments.mean[entry], digits=VALUE_DIGITS),
            number(float(clipped_root(moments.variance[entry]))),
            number(moments.std_error[entry], digits=2),
        ]

    def _neighbourhood(self, position: int) -> Json:
        """The marks of the row, of the edges that break it, of its variance, and then of its neighbours."""
        request, row = self.request, int(self.request.rows[position])
        explained, centre = self.found.explanations.each.get(position), request.mark_of(row)
        by_mark = explained.by_mark if explained else None
        shares = dict(zip(*(part.tolist() for part in by_mark), strict=True)) if by_mark else {}
        breaking = self.found.radii.breaking.get(position, NO_PAIRS).tolist()
        leading = [
            *([] if centre is None else [centre]),
            *(end for pair in breaking for end in pair),
            *shares,
        ]
        wanted = [each for mark in leading for each in (mark, *request.ends_of(mark))]
        marks = list(dict.fromkeys(wanted + self._senders(centre)))[:MOST_NEIGHBOURS]
        place, count = {mark: k for k, mark in enumerate(marks)}, request.graph.num_nodes
        nodes = np.array([mark for mark in marks if mark < count], int)
        codes = count * nodes[:, None] + nodes
        linked = nodes[np.argwhere(self.codes[np.searchsorted(self.codes, codes)] == codes)].tolist()
        compared = request.model.row_kind == "node" and request.kind == "labels"
        return {
            "names": [short_name(request.name_of(mark)) for mark in marks],
            "rows": [request.row_of(mark) for mark in marks],
            "shares": [number(shares[mark]) if mark in shares else None for mark in marks],
            "differs": [compared and k < count and bool(self.labels[k] != self.labels[row]) for k in marks],
            "edges": sorted({tuple(sorted((place[a], place[b]))) for a, b in linked if a != b}),
            "breaking": [sorted(place[end] for end in pair) for pair in breaking if {*pair} <= place.keys()],
            "ends": {
                k: [place[end] for end in ends]
                for mark, k in place.items()
                if (ends := request.ends_of(mark)) and {*ends} <= place.keys()
            },
        }

    def _senders(self, mark: int | None) -> list[int]:
        if mark is None or self.request.model.row_kind != "node":
            return []
        return self.adjacency.indices[slice(*self.adjacency.indptr[mark : mark + 2])][
            :MOST_NEIGHBOURS
        ].tolist()


def _outwards(ends: np.ndarray, digits: int = VALUE_DIGITS) -> list[float | str | None] | None:
    """An interval that still holds as printed, or None if it is unknown or has no end."""
    if not np.isfinite(ends).any():
        return None
    return [number(ends[0], ROUND_FLOOR, digits), number(ends[1], ROUND_CEILING, digits)]
