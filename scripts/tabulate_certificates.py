"""Write the table of certificates and attacks."""

from pathlib import Path

from _job import run
from uamp.paper.tables.brackets import load_brackets
from uamp.paper.tables.rows import certificate_rows
from uamp.paper.tables.summary import write_summary


def main(
    certificates: list[Path],
    cohen: list[Path],
    attacks: list[Path],
    tuned: list[Path],
    out: Path,
    each_seed: Path,
) -> None:
    write_summary(certificate_rows(load_brackets(certificates, cohen, attacks, tuned)), None, out, each_seed)


if __name__ == "__main__":
    run(main)
