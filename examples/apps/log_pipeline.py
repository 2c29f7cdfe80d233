"""A log pipeline: an application's log goes to topics, and its errors from there to an archive.

In production `ottla ingest` and `ottla sink` run for good, without --once.

    python log_pipeline.py localhost:9092
"""

import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

servers = sys.argv[1] if len(sys.argv) > 1 else "localhost:9092"
logs = f"logs-{uuid.uuid4().hex[:8]}"
errors = f"{logs}-errors"


def ottla(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "ottla", *arguments, "--once", "-b", servers], check=True)


with tempfile.TemporaryDirectory() as folder:
    log, archive = Path(folder, "shop.log"), Path(folder, "archive")
    ingest = ["ingest", f"{log}*", "--topic", logs, "--route", f" ERROR ={errors}", "--entry-start", r"^\d\d:"]

    log.write_text("12:00:01 INFO order placed\n12:00:02 ERROR payment failed\n    card declined\n")
    ottla(*ingest)

    # The log is rotated while nothing is watching. Nothing is missed, and nothing is sent twice.
    log.rename(f"{log}.1")
    log.write_text("12:00:03 INFO order shipped\n12:00:04 ERROR disk full\n")
    ottla(*ingest)

    ottla("sink", errors, archive)
    for file in sorted(archive.glob("*.log")):
        print(file.read_text(), end="")
