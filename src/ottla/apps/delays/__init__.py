"""The scheduler, which appends the records of `ottla.delayed.T` to T when they are due.

Each partition of a delayed topic has a worker. One transaction moves records from there into the same partition of the
compacted `ottla.pending.T`, with the position reached. A later one appends them to T, with their tombstones. The
worker's timetable is only ever a replay of that state, so a successor needs nothing else.
"""
