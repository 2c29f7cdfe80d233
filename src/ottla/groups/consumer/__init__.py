"""The consumer group protocol (KIP-848): the broker assigns, and each member moves to its target at its own pace.

A change of members, subscriptions or topics raises the group's epoch. `planning` then works out a target for every
member, and `reconciling` takes a member one step towards its target with each heartbeat.
"""
