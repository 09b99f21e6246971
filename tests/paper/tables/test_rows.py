import numpy as np
import pytest

from uamp.io.artifacts import make_record, save_arrays
from uamp.paper.tables.rows import radius_rows


def variants_of(tmp_path, model, **arrays):
    """Rows for five nodes. The last is misclassified, and smoothing votes wrongly on the second."""
    record = make_record(
        {"method": "1d-t2-gc", "delta": 0.05, "sigma": 1, "draws": 100},
        model={"dataset": "toy"} | model,
        seconds=1,
        lipschitz=2,
        published_lipschitz=1.5,
    )
    theorem1 = {
        "true_label": np.zeros(5),
        "label": np.array([0, 0, 0, 0, 1]),
        "published_radius": np.array([1, 3, 0, 0, 50]),
        "radius": np.array([0, 0, 0, 0, 50]),
        "negative_variance": np.array([0, 0, 0, 1, 1], bool),
    }
    cohen = {"label": np.array([0, 1, 0, -1, 1]), "radius": np.array([1, 7, 4, 0, 50])}
    save_arrays(tmp_path / "theorem1.npz", record, theorem1 | arrays)
    save_arrays(tmp_path / "cohen.npz", record, cohen)
    rows = radius_rows([tmp_path / "theorem1.npz"], [tmp_path / "cohen.npz"], {"1d-t2-gc": "1d-t2-gc"})
    return {row["variant"]: row for row in rows}


@pytest.fixture
def variants(tmp_path):
    return variants_of(tmp_path, {})


def test_after_a_sign_change_theorem_1_counts_the_old_labels_and_smoothing_the_new_ones(tmp_path):
    changed = {"protocol": "sign changed (our inference)"}
    ((variant, row),) = variants_of(tmp_path, changed, model_label=np.array([1, 1, 0, 0, 0])).items()
    assert (variant, row["certified_thm1"], row["radius_thm1"]) == ("published", 0.5, 2)
    assert (row["certified_cohen"], row["radius_cohen"]) == (2 / 3, 27)


def test_radii_are_averaged_over_the_certified_among_the_correct_nodes(variants):
    row = variants["published"]
    assert (row["method"], row["correct_nodes"], row["negative_variances"]) == ("1d-T2-GC", 4, 1)
    assert (row["certified_thm1"], row["radius_thm1"]) == (0.5, 2)


def test_each_variant_has_its_own_constant(variants):
    assert [row["lipschitz"] for row in variants.values()] == [1.5, 2]


def test_nothing_certified_gives_zeros_and_no_nan(variants):
    assert (variants["corrected"]["certified_thm1"], variants["corrected"]["radius_thm1"]) == (0, 0)


def test_only_the_corrected_variant_drops_a_wrong_vote(variants):
    assert (variants["published"]["certified_cohen"], variants["published"]["radius_cohen"]) == (0.75, 4)
    assert (variants["corrected"]["certified_cohen"], variants["corrected"]["radius_cohen"]) == (0.5, 2.5)
