"""The process that runs a cluster's brokers: it starts them, keeps them running, and stops them."""

import contextlib
import os
import selectors
import signal
import time
from collections.abc import Callable, Iterable

from ottla.broker.settings import Listener
from ottla.cli.cluster import presence
from ottla.cli.cluster.child import Child
from ottla.cli.cluster.folder import HOST, ClusterError, ClusterFolder
from ottla.cli.cluster.logs import Logs
from ottla.cli.cluster.plan import Plan, command_of, plan_change, settings_of
from ottla.cli.cluster.preflight import check_places
from ottla.cli.cluster.presence import Answer, State
from ottla.cli.own_console import console_beside, wants_console
from ottla.errors import OttlaError
from ottla.metadata.stores.sqlite import write_lock_holder

REQUEST_SIGNAL = signal.SIGUSR1
_TICK_S = 0.1


class _StopAsked(Exception):
    pass


def supervise(folder: ClusterFolder, plan: Plan, echoes: bool, on_ready: Callable[[], None] = lambda: None) -> None:
    """Returns when a signal has asked it to stop, and every broker has."""
    with selectors.DefaultSelector() as selector:
        supervisor = _Supervisor(folder, plan, Logs(folder, echoes, settings_of(folder, plan).log_format), selector)
        # Before the lock, since whoever sees that held may signal at once.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, REQUEST_SIGNAL):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, supervisor.hear)
        with presence.claim(folder):
            supervisor.run(on_ready)


class _Supervisor:
    def __init__(self, folder: ClusterFolder, plan: Plan, logs: Logs, selector: selectors.BaseSelector) -> None:
        self._folder, self._plan, self._logs, self._selector = folder, plan, logs, selector
        self._session_timeout_s = settings_of(folder, plan).broker_session_timeout_ms / 1000
        self._children: dict[int, Child] = {}
        self._is_stop_asked = self._has_request = False
        self._answer: Answer | None = None
        self._published: State | None = None
        self._console_news = ""

    def hear(self, number: int, _frame: object) -> None:
        if number == REQUEST_SIGNAL:
            self._has_request = True
        else:
            self._is_stop_asked = True

    def run(self, on_ready: Callable[[], None]) -> None:
        try:
            self._publish()
            self._carry_out(self._plan)
            with self._console():
                self._publish()
                on_ready()
                while True:
                    self._tend_until(lambda: self._has_request)
                    self._has_request = False
                    self._answer_request()
        except _StopAsked:
            self._logs.say("INFO", "stopping")
        finally:
            trouble = self._stop(self._children.values())
            self._publish(ending=trouble)
        if trouble:
            raise ClusterError(trouble)
        self._logs.say("INFO", "stopped cleanly")

    def _console(self) -> contextlib.AbstractContextManager[object]:
        def log(level: str, line: str) -> None:
            self._console_news = self._console_news or line
            self._logs.say(level, line)

        settings = settings_of(self._folder, self._plan)
        if not wants_console(settings):
            return contextlib.nullcontext()
        (first,), places = settings.listeners, self._folder.places(self._plan.shape)
        brokers = [[Listener(first.name, HOST, place.port, first.protocol)] for place in places]
        return console_beside(settings, brokers, str(self._folder.path), log)

    def _answer_request(self) -> None:
        if request := presence.read_request(self._folder):
            failure = None
            try:
                plan = plan_change(self._folder, self._plan, request.wishes)
                if request.restart is not None and (child := self._children.get(request.restart)):
                    self._logs.say("INFO", f"restarting broker {request.restart}")
                    failure = self._stop([child]) or None
                self._carry_out(plan)
            except OttlaError as error:
                failure = str(error)
            except OSError as error:
                failure = f"cannot use {error.filename}: {error.strerror}. Mend that, and try again."
            self._answer = Answer(request.request_id, failure)
            self._publish()

    def _carry_out(self, plan: Plan) -> None:
        """Returns once all of the plan's brokers are ready. If one fails, those started here are stopped again."""
        places = self._folder.places(plan.shape)
        children = [self._children.get(place.broker_id) or Child(place, self._logs, self._selector) for place in places]
        missing = [child for child in children if child.pid is None]
        check_places(child.place for child in missing)
        self._folder.save_shape(plan.shape)  # First, as a broker that has registered may be given replicas.
        self._plan, self._children = plan, {child.place.broker_id: child for child in children}
        self._start(missing)
        for child in children:  # The defaults follow the number of brokers.
            if child.command != command_of(self._folder, plan, child.place):
                self._logs.say("INFO", f"restarting broker {child.place.broker_id} with the larger cluster's defaults")
                self._stop([child])
                self._start([child])
        addresses = ",".join(place.address for place in places)
        self._logs.say("INFO", f"cluster ready on {addresses}, data in {self._folder.path}")

    def _start(self, children: list[Child]) -> None:
        for child in children:
            child.start(command_of(self._folder, self._plan, child.place))

        def ended() -> list[Child]:
            return [child for child in children if child.pid is None]

        self._tend_until(lambda: bool(ended()) or all(child.phase == "running" for child in children))
        for child in ended():
            cause, broker_id = child.failure or "it was stopped.", child.place.broker_id
            self._stop(children)
            raise ClusterError(f"broker {broker_id} did not start: {cause} Its log is {self._folder.log_of(broker_id)}")

    def _stop(self, children: Iterable[Child]) -> str:
        """Returns what went wrong, if anything did."""
        children = list(children)
        for child in children:
            child.stop()
        while any(child.pid for child in children):
            self._tend()
        return " ".join(
            f"Broker {child.place.broker_id} did not stop cleanly, so its next start recovers its logs: {child.failure}"
            for child in children
            if child.failure
        )

    def _tend_until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            if self._is_stop_asked:
                raise _StopAsked
            self._tend()

    def _tend(self) -> None:
        if self._selector.select(_TICK_S):
            time.sleep(0.001)  # An ending process closes its output a moment before it can be waited for.
        for child in self._children.values():
            child.tend()
        self._free_the_store()
        self._publish()

    def _free_the_store(self) -> None:
        """While a stuck broker holds the write lock, the others cannot even fence it."""
        with contextlib.suppress(OSError):
            pid, held_s = write_lock_holder(str(self._folder.store_path)) or (None, 0)
            for child in self._children.values():
                if held_s > self._session_timeout_s and child.pid == pid:
                    child.kill(f"it has held the metadata store's write lock for {held_s:.0f} s")

    def _publish(self, ending: str | None = None) -> None:
        brokers = {broker_id: child.state for broker_id, child in self._children.items()}
        state = State(os.getpid(), brokers, self._answer, ending, self._console_news)
        if state != self._published:
            with contextlib.suppress(OSError):  # A full disk must not stop the cluster. The next tick tries again.
                presence.write_state(self._folder, state)
                self._published = state
