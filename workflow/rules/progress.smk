"""A run's progress in a few lines. The log file keeps every job."""

import logging
import sys

PROGRESS_LINES = 5  # Where there is no terminal to redraw a bar on.


class BriefProgress(logging.Filter):
    """For the console: from the table of jobs on, lets only warnings and errors through, and counts the jobs."""

    brief, bar = False, None

    def filter(self, record):
        if hasattr(record, "stats"):  # The table comes before `onstart`, and after the targets are known.
            with if_snakemake_allows("shorten its output"):
                self.start(record.stats["total"])
        if self.brief and hasattr(record, "done") and hasattr(record, "total"):
            self.show(record.done, record.total)
        return not self.brief or record.levelno >= logging.WARNING

    def start(self, total):
        from tqdm import tqdm

        wanted = config["progress"] == "bar" or (config["progress"] == "auto" and is_demo())
        self.brief = wanted and not workflow.dryrun
        if self.brief and sys.stderr.isatty():
            self.bar = tqdm(desc="jobs", total=total, unit=" jobs", smoothing=0, leave=False)

    def show(self, done, total):
        if self.bar is not None:
            self.bar.update(done - self.bar.n)
            if done == total:
                self.bar.close()
        elif PROGRESS_LINES * done // total > PROGRESS_LINES * (done - 1) // total:
            print(f"{done} of {total} jobs done", file=sys.stderr, flush=True)


def is_demo():
    return [job.rule.name for job in workflow.dag.targetjobs] == ["demo"]


def shorten_progress():
    for handler in logger.handlers:
        if isinstance(handler, logging.StreamHandler) and not isinstance(handler, logging.FileHandler):
            handler.addFilter(BriefProgress())


def name_what_to_open():
    if is_demo():
        print(
            "The demo is done. Open these:",
            f"  {first_reports('demo/')[0]:40}what the noise does to one model",
            f"  {'results/demo/comparison/takeaways.html':40}the paper's claims, judged on the demo's data",
            f"  {'results/demo/figures/':40}the paper's figures, for that data",
            sep="\n",
            file=sys.stderr,
        )
