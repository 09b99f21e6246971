import csv
import shutil
from urllib.parse import urlsplit

import pytest

from workflows import ROOT, snakemake


def fail_to_download(folder, mirror):
    config = [f"mirror={mirror}", "download_retries=0"]
    output = snakemake(folder, "results/chameleon/raw.npz", config=config, succeeds=False)
    assert "Traceback" not in output
    assert not [path for path in (folder / "results/chameleon").rglob("*") if path.is_file()]
    (message,) = next(folder.glob("results/logs/download_file/chameleon/*.log")).read_text().splitlines()
    assert message in output
    return message


def test_an_unreachable_host_gives_one_message_that_names_the_demo_and_the_mirror(tmp_path, dead_host):
    message = fail_to_download(tmp_path, dead_host)
    assert "`demo`" in message
    assert "`mirror`" in message


def test_a_bad_checksum_gives_one_message(tmp_path):
    rows = csv.DictReader(
        (ROOT / "workflow/resources/downloads.tsv").read_text().splitlines(), delimiter="\t"
    )
    (url,) = (row["url"] for row in rows if row["dataset"] == "chameleon")
    damaged = tmp_path / "mirror" / urlsplit(url).path[1:]
    damaged.parent.mkdir(parents=True)
    damaged.write_bytes(b"damaged")
    assert "pinned SHA-256 checksum" in fail_to_download(tmp_path, "mirror")


def test_a_failed_download_keeps_the_datasets_checked_files(tmp_path, mirror):
    (edges,) = mirror.glob("**/cornell/out1_graph_edges.txt")
    copy = tmp_path / "mirror" / edges.relative_to(mirror)
    copy.parent.mkdir(parents=True)
    shutil.copyfile(edges, copy)
    snakemake(tmp_path, "results/cornell/raw.npz", config=["mirror=mirror"], succeeds=False)
    assert [path.name for path in (tmp_path / "results/cornell/download").iterdir()] == [edges.name]


@pytest.mark.slow
def test_a_checked_file_is_not_fetched_again_even_when_its_job_is_forced(tmp_path, mirror, dead_host):
    target = "results/cornell/download/out1_graph_edges.txt"
    snakemake(tmp_path, target, config=[f"mirror={mirror}"])
    output = snakemake(tmp_path, target, "--forceall", config=[f"mirror={dead_host}"])
    assert "rule download_file" in output
    assert (tmp_path / target).stat().st_size > 0
