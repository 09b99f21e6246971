"""Join the shards of one result."""

from pathlib import Path

from _job import run
from uamp.io.artifacts import save_arrays
from uamp.io.shards import joined_record, joined_rows
from uamp.moments.result import joined, load_moments, save_moments
from uamp.paper.metrics.moment_errors import moment_errors


def main(shards: list[Path], reference: list[Path], out: Path) -> None:
    record = joined_record(shards)
    if out.parent.name != "moments":
        return save_arrays(out, record, joined_rows(shards))
    moments = joined([load_moments(path) for path in shards])
    if reference:
        record["errors"] = moment_errors(moments, load_moments(reference[0]))
    save_moments(moments, out, record)


if __name__ == "__main__":
    run(main)
