"""Each promise, while workers and brokers are killed with SIGKILL in the middle of their work."""

import contextlib
import itertools
import signal
from collections import Counter

import pytest

from ottla import NewTopic
from tests.apps.listeners.site import Site
from tests.apps.listeners.workers import Worker, calls
from tests.support.cluster import ProcessCluster
from tests.support.effort import WHOLE
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

KILLS = 6 if WHOLE else 2
STEP = 400
TOTAL = STEP * (KILLS + 1)
POISON = [-1 - number for number in range(0, TOTAL, 100)]
SETTINGS = {"group.min.session.timeout.ms": 100, "group.initial.rebalance.delay.ms": 0}
STYLES = {
    "key order": {"order": "key", "concurrency": 16, "retries": [0.001]},
    "retry topics": {"order": None, "concurrency": 16, "retry_topics": [0.05]},
    "duplicates": {"order": "key", "concurrency": 16, "dedupe_window": 3600},
    "exactly once": {"exactly_once": True, "concurrency": 4, "dedupe_window": 3600},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ProcessCluster(tmp_path_factory.mktemp("cluster"), SETTINGS) as cluster:
        yield cluster


def test_promises_hold_while_workers_and_brokers_are_killed(cluster, tmp_path):
    """The four styles run side by side, each with a topic and a worker of its own, to share the brokers' deaths."""
    with contextlib.ExitStack() as stack:
        scenes = {style: Scene(style, cluster, tmp_path / style, stack) for style in STYLES}
        for step in range(KILLS + 1):
            for scene in scenes.values():
                scene.resume(lifespan=STEP if step < KILLS else 0)
            scenes[list(STYLES)[-1 - step % len(STYLES)]].wait_for_calls(STEP * step + STEP // 4)
            cluster.brokers[step % 3 + 1].kill()
            for scene in scenes.values() if step < KILLS else ():
                assert scene.worker.process.wait(60) == -signal.SIGKILL
            cluster.start()
            cluster.wait_until_whole()
        for scene in scenes.values():
            scene.check()


class Scene:
    def __init__(self, style, cluster, folder, stack):
        self.style, self.folder = style, folder
        self.site = site = stack.enter_context(Site(cluster.address))
        safe = {"min.insync.replicas": "2"}
        site.admin.create_topics([NewTopic(name, 3, 3, safe) for name in (site.topic, site.out, site.dlt)])
        copies = 2 if "dedupe_window" in STYLES[style] else 1
        values = [[number] * copies + ([-1 - number] if number % 100 == 0 else []) for number in range(TOTAL)]
        site.fill(values := list(itertools.chain(*values)), key=lambda number: number % 23)
        self.count = len(values)
        self.worker = Worker.recording(folder / "worker", site, **STYLES[style])
        stack.callback(lambda: print(style, self.worker.log))
        stack.callback(self.worker.kill)

    def resume(self, lifespan):
        """A new worker, which is killed as its handler is about to return for that many times."""
        (self.folder / "lifespan").write_text(str(lifespan))
        self.worker.launch()

    def wait_for_calls(self, count):
        def has_enough():
            return len(calls(self.folder)) >= count

        wait_until(has_enough, f"{count} calls under {self.style}", interval_s=0.02)

    def check(self):
        site, style = self.site, self.style
        site.wait_for_commit(self.count)
        wait_until(lambda: {int(letter.value) for letter in site.read(site.dlt)} == set(POISON), "the dead letters")
        assert self.worker.stop() == 0
        site.wait_for(site.out, TOTAL)
        outputs = [int(record.value) for record in site.read(site.out)]
        assert set(outputs) == set(range(TOTAL)), style
        made = calls(self.folder)
        assert len({process for process, _ in made}) == KILLS + 1, style
        if style != "retry topics":
            firsts = list(dict.fromkeys(outputs))
            assert sorted(firsts, key=lambda n: n % 23) == sorted(range(TOTAL), key=lambda n: n % 23), style
        if style == "duplicates":  # Only a call that a kill parted from its note is made again, by another process.
            assert max(Counter(made).values()) == 1
        if style == "exactly once":
            assert (len(outputs), len(site.read(site.dlt))) == (TOTAL, len(POISON))
