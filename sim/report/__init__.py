"""What a run found: on a page, in files for a paper, and on the terminal."""

from pathlib import Path

from flowtruth.common.progress import progress
from flowtruth.sim.report.terminal import print_summary

__all__ = ["print_summary", "write_report"]


def write_report(run_folder: Path | str) -> Path:
    """Make report.html, figures/ and the tables from a run's folder. Returns the page."""
    with progress("Drawing the report"):
        from flowtruth.sim.report.document import write_document  # Matplotlib is slow to load

        return write_document(Path(run_folder))
