"""Every page, action and download of a cluster.

A path here lies below `/clusters/NAME` as a page, and below `/api/clusters/NAME` as JSON. Actions are only the latter.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from ottla.console.views import (
    delayed,
    downloads,
    groups,
    letters,
    overview,
    records,
    replicas,
    topics,
    transactions,
    tree,
)
from ottla.console.watch import Watch

Handler = Callable[[Watch, Any], Awaitable[Any]]  # The annotation of its second parameter says what it takes.


class Page(NamedTuple):
    path: str
    view: Handler
    template: str
    refresh_s: int = 2  # 0 for a preview, which must stay as it was read, and for records, which have their own way.


PAGES = (
    Page("", overview.overview, "overview"),
    Page("/brokers/{broker}", overview.broker, "broker", 10),
    Page("/topics", topics.topics, "topics"),
    Page("/topics/{topic}", topics.topic, "topic"),
    Page("/topics/{topic}/settings", topics.settings, "settings", 10),
    Page("/topics/{topic}/truncation", topics.truncation, "truncation", 0),
    Page("/topics/{topic}/records", records.records, "records", 0),
    Page("/topics/{topic}/records/{partition}/{offset}", records.record, "record", 0),
    Page("/groups", groups.groups, "groups"),
    # A group's id may be any text, such as "..", which no path can carry.
    Page("/group", groups.group, "group"),
    Page("/group/reset", groups.reset_plan, "reset", 0),
    Page("/dead-letters", letters.letter_topics, "letter_topics", 10),
    Page("/dead-letters/{topic}", letters.letters, "letters", 10),
    Page("/delayed", delayed.pending, "delayed", 10),
    Page("/transactions", transactions.transactions, "transactions", 5),
    Page("/moves", replicas.moves, "moves"),
    Page("/moves/plan", replicas.plan, "plan", 0),
    Page("/elections", replicas.elections, "elections", 5),
    Page("/metadata", tree.node, "tree", 15),
)

ACTIONS: dict[str, Handler] = {
    "/topics": topics.create,
    "/topics/{topic}/settings": topics.alter,
    "/topics/{topic}/partitions": topics.grow,
    "/topics/{topic}/truncation": topics.truncate,
    "/topics/{topic}/delete": topics.delete,
    "/topics/{topic}/records": records.send,
    "/group/reset": groups.reset,
    "/group/delete": groups.delete,
    "/dead-letters/{topic}/redrive": letters.redrive,
    "/delayed/cancel": delayed.cancel,
    "/transactions/abort": transactions.abort,
    "/transactions/abort-hanging": transactions.abort_hanging,
    "/moves": replicas.start,
    "/moves/cancel": replicas.cancel,
    "/elections": replicas.elect,
}

DOWNLOADS: dict[str, Handler] = {
    "/topics/{topic}/download": downloads.records_file,
    "/topics/{topic}/records/{partition}/{offset}/value": downloads.value_file,
}
