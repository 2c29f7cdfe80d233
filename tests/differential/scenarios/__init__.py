"""Each scenario is a function of a `Pair`. A case's name is how the table of known differences refers to it."""

from tests.differential.scenarios import (
    classic_groups,
    configs,
    consumer_groups,
    records,
    security,
    topics,
    transactions,
)

SCENARIOS = {
    scenario.__name__: scenario
    for module in (topics, configs, records, classic_groups, consumer_groups, transactions, security)
    for scenario in module.SCENARIOS
}
