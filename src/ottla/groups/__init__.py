"""Consumer groups and their offsets: state machines replayed from the partitions of __consumer_offsets.

The rules (`classic`, `consumer`, `offsets`, `expiry`, `admin`) take a `ShardState`, the time and an event, and return
`Effects`, or yield them step by step. They do no I/O. `shard` and `planner` carry the effects out, and `coordinator`
finds each group's shard.
"""
