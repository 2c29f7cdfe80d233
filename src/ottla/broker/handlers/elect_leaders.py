"""ElectLeaders."""

from ottla.broker.admin import commit_each
from ottla.broker.services import Call, Services
from ottla.metadata.changes import Draft
from ottla.metadata.moves import Verdicts, elect_leaders
from ottla.metadata.topics import existing_topic
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.elect_leaders import (
    PREFERRED,
    UNCLEAN,
    ElectLeadersRequest,
    ElectLeadersResponse,
    PartitionElection,
    TopicElections,
)


async def handle(broker: Services, call: Call, request: ElectLeadersRequest) -> ElectLeadersResponse:
    wanted = _wanted(broker, request)
    response = ElectLeadersResponse()

    def elect(draft: Draft, name: str) -> Verdicts:
        topic = existing_topic(draft.image, name)
        return elect_leaders(draft, topic, wanted[name], unclean=request.election_type == UNCLEAN)

    if request.election_type in (PREFERRED, UNCLEAN):
        outcomes = await commit_each(broker, wanted, lambda name: name, elect, timeout_ms=request.timeout_ms)
    else:
        refusal = Refusal(ErrorCode.INVALID_REQUEST, f"There is no election of type {request.election_type}.")
        response.error_code, outcomes = refusal.code, [(name, refusal) for name in wanted]
    for name, outcome in outcomes:
        verdicts = dict.fromkeys(wanted[name], outcome) if isinstance(outcome, Refusal) else outcome
        results = [
            PartitionElection(number, verdict.code, str(verdict)) if verdict else PartitionElection(number)
            for number, verdict in verdicts.items()
        ]
        if request.topic_partitions is None:  # Whoever asks for everything hears only of what needed an election.
            results = [result for result in results if result.error_code != ErrorCode.ELECTION_NOT_NEEDED]
        response.replica_election_results.append(TopicElections(name, results))
    return response


def _wanted(broker: Services, request: ElectLeadersRequest) -> dict[str, list[int]]:
    if request.topic_partitions is None:
        return {name: list(range(len(topic.partitions))) for name, topic in broker.image.topics.items()}
    wanted: dict[str, list[int]] = {}
    for topic in request.topic_partitions:
        wanted.setdefault(topic.topic, []).extend(topic.partitions)
    return wanted
