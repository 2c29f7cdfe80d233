"""Replays scenarios: `python -m tests.differential bad_writes --seed 3`."""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

from tests.differential.run import FEW_PARTITIONS, Reference, Run
from tests.differential.scenarios import SCENARIOS
from tests.support.processes import BrokerProcess

parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
parser.add_argument("scenarios", nargs="*", help=f"by default, all: {', '.join(SCENARIOS)}")
parser.add_argument("--seed", type=int, default=0, help="the first seed")
parser.add_argument("--seeds", type=int, default=1, help="how many")
parser.add_argument(
    "--kafka-port", type=int, help="of a running Kafka with node.id=1 and default settings, whose data may be spoiled"
)
options = parser.parse_args()
if unknown := set(options.scenarios) - SCENARIOS.keys():
    parser.error(f"there is no scenario {min(unknown)}")

with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
    kafka_port = options.kafka_port or stack.enter_context(Reference(Path(folder, "kafka"))).port
    ottla = BrokerProcess(Path(folder, "ottla"), {} if options.kafka_port else FEW_PARTITIONS)
    run = Run(kafka_port, stack.enter_context(ottla).port)
    try:
        for seed in range(options.seed, options.seed + options.seeds):
            for name in options.scenarios or SCENARIOS:
                run.play(name, seed)
    finally:
        print(run.report())
        print(f"{len(run.asked)} requests, {len(run.unexplained)} unexplained mismatches")
sys.exit(bool(run.unexplained))
