"""What each written script runs: `python -m ottla.cli.scripts NAME PATH-OF-THE-SCRIPT ARGUMENT...`.

Scripts on users' disks outlive an upgrade, so that line must go on working.
"""

import sys
from pathlib import Path

from ottla.cli.scripts import run_script

if len(sys.argv) < 3:
    sys.exit("This module serves Kafka's scripts. Write them with `ottla scripts DIR`.")
sys.exit(run_script(sys.argv[1], sys.argv[3:], Path(sys.argv[2]).resolve().parent))
