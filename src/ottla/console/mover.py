"""Carries out one plan of moves in the background, since that outlasts the request that starts it."""

import asyncio
from typing import Literal

import msgspec

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.console.failures import Refusal, failure_of
from ottla.errors import OttlaError
from ottla.operations.moves import MovePlan, Progress, carry_out


class Job(msgspec.Struct):
    state: Literal["running", "done", "cancelled", "failed"]
    progress: Progress
    error: str | None = None


class Mover:
    def __init__(self) -> None:
        self.job: Job | None = None  # The latest.
        self._task: asyncio.Task[None] | None = None

    def start(self, admin: AsyncAdmin, plan: MovePlan, bytes_per_second: int | None) -> None:
        if self._task and not self._task.done():
            raise Refusal("This console is already moving replicas. Wait for that, or cancel it.")
        self.job = job = Job("running", Progress(0, len(plan.moves), 0, plan.copy_bytes, ()))

        async def run() -> None:
            try:
                await carry_out(
                    admin,
                    plan,
                    bytes_per_second=bytes_per_second,
                    on_progress=lambda now: setattr(job, "progress", now),
                )
                job.state = "done"
            except OttlaError as error:
                job.state, job.error = "failed", failure_of(error).message

        self._task = asyncio.create_task(run())

    async def cancel(self) -> bool:
        """Calls off the moves that are unfinished, and lifts the throttle. Says whether there was a job to end."""
        if not (self.job and self._task and self._task.cancel()):
            return False
        await asyncio.wait([self._task])
        self.job.state = "cancelled"
        return True
