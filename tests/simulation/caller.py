"""A client at the level of single requests, for actors that choose their versions and misbehave on purpose."""

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.cluster import Cluster
from ottla.client.config import ClientConfig
from ottla.client.connection import Address
from ottla.client.errors import BrokerError, Disconnected, check
from ottla.net.channel import ChannelClosed
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest


async def create_topic(world, name, partitions, configs=None):
    patient = world.client_options("admin") | {"request_timeout_ms": 8000}  # It cannot ask twice.
    async with AsyncAdmin(_host=world.client_host("admin"), **patient) as admin:
        await admin.create_topic(name, partitions, configs=configs)


def own_code(response):
    return response.error_code


def partition_code(response):
    return response.topics[0].partitions[0].error_code


class Caller:
    def __init__(self, world, name, patience_ms=4000):
        options = world.client_options(name) | {"default_api_timeout_ms": patience_ms, "retry_backoff_max_ms": 400}
        self.cluster = Cluster(world.client_host(name), ClientConfig(**options))
        self.sent = 0
        self.unanswered = 0  # Such a request may take effect at any later time.
        self._coordinators = {}

    async def ask_leader(self, place, api, version, request, code_of, wait_ms=0):
        """Retries what may pass, and ends in the response, a BrokerError or TimedOut. So does the next."""

        async def attempt():
            address = self.cluster.metadata.leader(place).address
            return await self._ask(address, api, version, request, code_of, wait_ms)

        self.cluster.use_topic(place.topic)
        return await self.cluster.retry(f"get an answer to {api.name}", attempt)

    async def ask_coordinator(self, key, api, version, request, code_of=own_code, wait_ms=0):
        """`key` is a key type and a group's or a transactional id."""

        async def attempt():
            address = self._coordinators.pop(key, None) or await self._find(key)
            response = await self._ask(address, api, version, request, code_of, wait_ms)
            self._coordinators[key] = address
            return response

        return await self.cluster.retry(f"get an answer to {api.name}", attempt)

    async def _find(self, key):
        request = FindCoordinatorRequest(key_type=key[0], coordinator_keys=[key[1]])
        (found,) = (await self.cluster.call(self.cluster.any_broker(), apis.FIND_COORDINATOR, request)).coordinators
        check(found.error_code, key[1])
        return Address(found.host, found.port)

    async def _ask(self, address, api, version, request, code_of, wait_ms):
        channel = (await self.cluster.connect(address)).channel
        self.sent, self.unanswered = self.sent + 1, self.unanswered + 1
        try:
            response = await channel.call(api, request, version, self.cluster.config.request_timeout_ms + wait_ms)
        except ChannelClosed as error:
            raise Disconnected(str(error)) from error
        self.unanswered -= 1
        if code := code_of(response):
            error = BrokerError(code, api.name)
            error.is_retriable |= code == ErrorCode.CONCURRENT_TRANSACTIONS
            raise error
        return response
