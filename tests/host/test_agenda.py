"""The agenda runs each callback once, never inside the code that added it, and never forgets one."""

import asyncio

import pytest

from ottla.host.agenda import Agenda, Promise


def test_what_work_adds_runs_once_after_it_and_in_the_same_turn():
    agenda, ran = Agenda(), []

    def first():
        ran.append("first")
        agenda.attend(lambda: agenda.add(lambda: ran.append("nested")))
        ran.append("first ends")

    agenda.attend(lambda: (agenda.add(first), agenda.add(first), ran.append("work")))
    assert ran == ["work", "first", "first ends", "nested"]


def test_what_is_added_outside_a_turn_or_behind_a_failure_runs_in_the_next():
    async def main():
        agenda, ran = Agenda(), []
        agenda.add(lambda: ran.append("unattended"))
        assert ran == []
        await asyncio.sleep(0)
        with pytest.raises(ZeroDivisionError):
            agenda.attend(lambda: (agenda.add(lambda: 1 / 0), agenda.add(lambda: ran.append("behind"))))
        await asyncio.sleep(0)
        with pytest.raises(ZeroDivisionError):
            agenda.attend(lambda: (agenda.add(lambda: ran.append("added by what failed")), 1 / 0))
        ran.append("failure handled")
        await asyncio.sleep(0)
        return ran

    assert asyncio.run(main()) == ["unattended", "behind", "failure handled", "added by what failed"]


def test_a_promise_keeps_its_first_result_and_a_cancelled_one_tells_nobody():
    async def main():
        agenda, told = Agenda(), []
        kept, dropped = Promise(agenda), Promise(agenda, on_cancel=lambda: told.append("cancelled"))
        dropped.listener = lambda: told.append("listener")
        dropped.cancel()
        dropped.set_result("late")
        asyncio.get_running_loop().call_soon(lambda: (kept.set_result(1), kept.set_result(2)))
        return await kept, told

    assert asyncio.run(main()) == (1, ["cancelled"])
