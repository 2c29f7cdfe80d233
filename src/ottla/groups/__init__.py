"""Consumer groups and their offsets: state machines replayed from the partitions of __consumer_offsets.

The rules (`classic`, `offsets`, `admin`) take a `ShardState`, the time and an event, and return `Effects`. They do no
I/O. `shard` carries the effects out, and `coordinator` finds each group's shard.
"""
