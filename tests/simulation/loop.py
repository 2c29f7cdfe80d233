"""Virtual time: one scheduler, and on it an asyncio loop for each process, which can be paused or killed alone."""

import asyncio
import contextlib
import heapq
import itertools
from collections import deque
from random import Random

from ottla.host import Clock
from ottla.host.workers import see_through

_TURN_MS = 0.01  # What a turn of the loop takes, so that I/O can arrive between two steps of one chain of callbacks.
_YEAR_2030_MS = 1_893_456_000_000


class Call:
    __slots__ = ("arguments", "callback", "process")

    def __init__(self, process, callback, arguments):
        self.process, self.callback, self.arguments = process, callback, arguments

    def cancel(self):
        self.callback = self.arguments = None


class Scheduler:
    def __init__(self):
        self.now_ms = 0.0
        self.steps = 0
        self.current = None  # The process whose callback is running.
        self.processes = []
        self.ready = deque()
        self._timers = []
        self._numbers = itertools.count()
        self._is_stopped = False

    def add_timer(self, delay_ms, call):
        heapq.heappush(self._timers, (self.now_ms + delay_ms, next(self._numbers), call))
        return call

    def stop(self):
        self._is_stopped = True

    def run(self, max_steps):
        """Until `stop`, or nothing is left to do, or the steps are used up. A callback's exception ends it too."""
        ready, timers, last_step = self.ready, self._timers, self.steps + max_steps
        self._is_stopped, self.current = False, None
        try:
            while (ready or timers) and self.steps < last_step:
                self.now_ms = self.now_ms + _TURN_MS if ready else max(self.now_ms + _TURN_MS, timers[0][0])
                while timers and timers[0][0] <= self.now_ms:
                    ready.append(heapq.heappop(timers)[2])
                for _ in range(len(ready)):
                    call = ready.popleft()
                    process = call.process
                    if call.callback is None:
                        continue
                    if process.holds:
                        process.held.append(call)
                        continue
                    if process is not self.current:
                        self.current = process
                        asyncio._set_running_loop(process)
                    self.steps += 1
                    call.callback(*call.arguments)
                    if process.after_step is not None:
                        process.after_step()
                    if self._is_stopped:
                        return
        finally:
            asyncio._set_running_loop(None)

    def unwind(self):
        """Ends every task, even of the dead. Left to the collector, their `finally` would run inside a later seed."""
        for process in self.processes:
            process.is_dead, process.after_step = True, None
            while process.holds:
                process.resume()
        for _ in range(1000):
            with contextlib.suppress(Exception):  # Disks and sockets are gone, so things fail as they go.
                self.run(max_steps=1)  # One turn, in which a task that has yet to begin does.
            if not (tasks := [task for process in self.processes for task in process.tasks]):
                return
            for task in tasks:
                task.cancel()
        raise AssertionError(f"these tasks cannot be cancelled: {tasks}")


class Process(asyncio.AbstractEventLoop):
    """As much of a loop as futures and tasks need."""

    def __init__(self, scheduler, name):
        self.scheduler = scheduler
        self.name = name  # That of its machine on the network.
        self.is_dead = False
        self.holds = 0
        self.held = []
        self.tasks = {}
        self.after_step = None
        self._ready = scheduler.ready
        scheduler.processes.append(self)

    def pause(self):
        self.holds += 1

    def resume(self):
        self.holds -= 1
        if not self.holds:
            self._ready.extendleft(reversed(self.held))
            self.held.clear()

    def kill(self):
        """Not even a `finally` runs. If it is in the middle of a callback, its I/O ignores the rest of that."""
        self.is_dead = True
        self.pause()

    def after(self, delay_ms, callback, *arguments):
        return self.scheduler.add_timer(delay_ms, Call(self, callback, arguments))

    def sleep(self, delay_ms):
        self.after(delay_ms, settle, future := self.create_future())
        return future

    def call_soon(self, callback, *arguments, context=None):
        self._ready.append(call := Call(self, callback, arguments))
        return call

    def call_later(self, delay, callback, *arguments, context=None):
        return self.after(delay * 1000, callback, *arguments)

    def call_at(self, when, callback, *arguments, context=None):
        return self.call_later(when - self.time(), callback, *arguments)

    def time(self):
        return self.scheduler.now_ms / 1000

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        task = asyncio.Task(coroutine, loop=self, **options)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        """Only the collector calls this, for a failure that nobody read, and at a moment that no seed decides."""


def settle(future, result=None):
    if not future.done():
        future.set_result(result)


def draw_delay_ms(random: Random, usual_ms: float) -> float:
    """Mostly near the usual, and now and then up to fifty times that."""
    chance = random.random()
    return usual_ms * (2 * chance if chance > 0.025 else 2000 * chance)


class VirtualClock(Clock):
    def __init__(self, process: Process, random: Random, skew_ms: int = 0):
        self._process, self._scheduler, self._random = process, process.scheduler, random
        self._zero_ms = _YEAR_2030_MS + skew_ms

    def now_ms(self):
        return self._zero_ms + int(self._scheduler.now_ms)

    def monotonic_ms(self):
        if self._random.random() < 0.02:  # Work takes time too. Without this, no Pacer would ever yield.
            self._scheduler.now_ms += 1
        return self._scheduler.now_ms

    def call_later(self, delay_ms, callback):
        return self._scheduler.add_timer(delay_ms, Call(self._process, callback, ()))


class VirtualWorkers:
    """A job runs in one step, with a delay before it and another before its caller hears."""

    def __init__(self, process: Process, delay_ms):
        self._process, self._delay_ms = process, delay_ms

    async def run(self, work, *arguments):
        job = self._process.create_future()
        self._process.after(self._delay_ms(), self._work, job, work, arguments)
        return await see_through(job)

    def _work(self, job, work, arguments):
        try:
            finish, outcome = job.set_result, work(*arguments)
        except Exception as error:
            finish, outcome = job.set_exception, error
        self._process.after(self._delay_ms(), lambda: job.done() or finish(outcome))

    def close(self):
        pass
