import numpy as np
import pytest

from uamp.artifacts import derive_seed, load_arrays, load_record, make_record, replacing, save_arrays


def test_an_artifact_opens_with_numpy_alone_and_describes_itself(tmp_path):
    path = tmp_path / "a.npz"
    save_arrays(path, make_record({"seed": 3}, seconds=1.5), {"x": np.arange(3), "absent": None})
    with np.load(path) as archive:
        assert sorted(archive.files) == ["record", "x"]
    assert load_arrays(path)["x"].tolist() == [0, 1, 2]
    expected = {"format_version": 1, "settings": {"seed": 3}, "seed": 3, "device": "cpu", "seconds": 1.5}
    assert load_record(path) == expected


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")

    def write_half():
        with replacing(path) as temporary:
            temporary.write_text("half of the n")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_truncated_or_newer_artifact_is_refused_by_name(tmp_path):
    path = tmp_path / "a.npz"
    save_arrays(path, make_record({}) | {"format_version": 2}, {"x": np.arange(3)})
    with pytest.raises(ValueError, match=r"a\.npz has format version 2"):
        load_arrays(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match=r"a\.npz is damaged"):
        load_arrays(path)


def test_seeds_differ_with_the_seed_and_with_the_work():
    assert len({derive_seed(seed, "split", name) for seed in (0, 1) for name in ("cora", "texas")}) == 4
