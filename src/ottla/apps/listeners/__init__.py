"""Functions that are called for records, as Spring's @KafkaListener has them. docs/listeners.md is the manual.

An `App` runs a `Session` for each listener's `Plan`. A session has a `Shift` for each partition that it holds, whose
`Ledger` says which records may start and which offset may be committed. A `Turn` takes some of those records through
the handler to an `Outcome`, and `AtLeastOnce` or `ExactlyOnce` stores that.
"""
