from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uamp.paper.tables.numbered import numbered_table, write_numbered_table
from uamp.paper.tables.summary import write_summary
from uamp.reporting.tables import write_page

PAPER = Path(__file__).parents[3] / "workflow/resources/paper"


def test_seeds_that_only_measure_noise_stay_out_of_the_mean(tmp_path):
    rows = [
        {"dataset": "texas", "value": value, "seed": seed} for seed, value in [("paper", 2), (1, 4), (2, 9)]
    ]
    write_summary(rows, None, tmp_path / "mean.csv", tmp_path / "each.csv", averaged_seeds=2)
    assert pd.read_csv(tmp_path / "mean.csv").to_numpy().tolist() == [["texas", 3, "paper", 2]]
    assert len(pd.read_csv(tmp_path / "each.csv")) == 3


def test_a_summary_has_the_means_over_seeds_under_the_papers_columns(tmp_path):
    rows = [
        {
            "dataset": dataset,
            "model": "sgc",
            "layers": 2,
            "activation": None,
            "test_accuracy": value,
            "seed": seed,
        }
        for dataset, seed, value in [("texas", 3, 0.2), ("texas", 4, 0.5), ("toy", 3, 0.9)]
    ]
    write_summary(rows, PAPER / "accuracy.csv", tmp_path / "mean.csv", tmp_path / "each.csv")
    mean, each = (pd.read_csv(tmp_path / name) for name in ("mean.csv", "each.csv"))
    assert list(mean) == [*pd.read_csv(PAPER / "accuracy.csv"), "seed", "seeds"]
    assert mean[["table", "test_accuracy", "seed", "seeds"]].to_numpy().tolist() == [
        [13, 0.35, 3, 2],
        [0, 0.9, 3, 1],
    ]
    assert each["test_accuracy"].tolist() == [0.2, 0.5, 0.9]


def test_table_2_is_the_three_layer_part_of_table_29():
    paper = pd.read_csv(PAPER / "bounds.csv")
    table = numbered_table(2, 29, "bounds", paper.assign(variant="published"), paper)
    assert list(table) == ["dataset", "layers", "variant", "lhs", "rhs", "M"]
    assert table["rhs"].tolist() == [254.44, 364.57, 170.46, 432.61, 401.74, 416.93, 136.03]


def test_latex_has_a_line_for_each_row_with_the_papers_spellings(tmp_path):
    paper = pd.read_csv(PAPER / "moments.csv")
    table = numbered_table(6, 6, "moments", paper.assign(node_cov_frobenius=np.nan), paper)
    paths = [tmp_path / f"table.{suffix}" for suffix in ("csv", "tex", "html")]
    write_numbered_table(6, "moments", table, *paths)
    lines = [line for line in paths[1].read_text().splitlines() if line[:1].isdigit()]
    assert len(lines) == len(pd.read_csv(paths[0])) == 56
    assert lines[2] == r"2 & 16 & ReLU & PTPE & 0.0003 & 0.002 & 0.005 & 7.96 \\"


def test_text_in_a_page_stays_text(tmp_path):
    write_page(pd.DataFrame({"name": ["<b>"], "value": [1234.56]}), "Title", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;" in page
    assert ">1235<" in page


@pytest.mark.parametrize(("number", "rows"), [(4, 6), (5, 24), (13, 14), (14, 56)])
def test_the_accuracy_tables_have_the_papers_number_of_rows(number, rows):
    paper = pd.read_csv(PAPER / "accuracy.csv")
    assert len(numbered_table(number, number, "accuracy", paper.assign(seeds=1), paper)) == rows
