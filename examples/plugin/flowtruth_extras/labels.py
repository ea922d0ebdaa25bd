"""An export format: `flowtruth export DIR --format labels`."""

from flowtruth import exporter


@exporter("labels", ".txt", "text/plain")
def write(parts):
    """One label a line."""
    for part in parts:
        part.path.write_text("\n".join(part.labels()))
