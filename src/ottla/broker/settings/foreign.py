"""Apache Kafka's broker keys that are not settings here: which have no effect, and which must stop the start."""

from typing import Final

import msgspec

from ottla.broker.settings.facts import INT_MAX


class Ignored(msgspec.Struct, frozen=True):
    """Keys that share one warning. A name that ends in a dot stands for every key that starts with it."""

    reason: str
    names: str  # Separated by white space.

    def covers(self, key: str) -> bool:
        return any(key.startswith(name) if name.endswith(".") else key == name for name in self.names.split())


class Protection(msgspec.Struct, frozen=True):
    """A key that asks for a safeguard, unless it is empty or has a harmless value."""

    key: str
    safeguard: str
    harmless: tuple[str, ...] = ()


IGNORED: Final = (
    Ignored(
        "they tune the threads and buffers of Kafka's JVM",
        """
        background.threads delete.records.purgatory.purge.interval.requests fetch.purgatory.purge.interval.requests
        group.coordinator.append.linger.ms group.coordinator.background.threads
        group.coordinator.cached.buffer.max.bytes group.coordinator.threads log.cleaner.io.buffer.load.factor
        log.cleaner.io.buffer.size log.cleaner.threads log.initial.task.delay.ms num.io.threads num.network.threads
        num.recovery.threads.per.data.dir num.replica.alter.log.dirs.threads num.replica.fetchers
        offsets.load.buffer.size producer.purgatory.purge.interval.requests queued.max.requests
        replica.socket.receive.buffer.bytes socket.receive.buffer.bytes socket.send.buffer.bytes
        transaction.state.log.load.buffer.size
        """,
    ),
    Ignored(
        "they belong to Java's TLS, or to ways of logging in that Ottla does not offer",
        """
        delegation.token. password.encoder. sasl.kerberos. sasl.login.connect.timeout.ms sasl.login.read.timeout.ms
        sasl.login.refresh. sasl.login.retry. sasl.mechanism.controller.protocol sasl.oauthbearer.
        security.providers ssl.allow.dn.changes ssl.allow.san.changes
        ssl.keymanager.algorithm ssl.protocol ssl.provider ssl.secure.random.implementation ssl.trustmanager.algorithm
        zookeeper.ssl.enabled.protocols zookeeper.ssl.keystore.type zookeeper.ssl.protocol zookeeper.ssl.truststore.type
        """,
    ),
    Ignored(
        "Kafka 3.0 dropped them for listeners and advertised.listeners",
        "advertised.host.name advertised.port host.name port",
    ),
    Ignored(
        "a broker of a cluster that is given no id always takes one from 1001 on",
        "broker.id.generation.enable reserved.broker.max.id",
    ),
    Ignored(
        "a replication throttle is set while the cluster runs, not in a file",
        """
        follower.replication.throttled.rate leader.replication.throttled.rate
        replica.alter.log.dirs.io.max.bytes.per.second
        """,
    ),
    Ignored(
        "they belong to Kafka features that Ottla does not have",
        """
        add.partitions.to.txn. alter.log.dirs. auto.include.jmx.reporter broker.heartbeat.interval.ms
        config.providers config.providers. confluent. control.plane.listener.name
        controlled.shutdown.max.retries controlled.shutdown.retry.backoff.ms controller.performance. controller.quorum.
        controller.quota. controller.socket.timeout.ms cordoned.log.dirs early.start.listeners errors.deadletterqueue.
        follower.fetch.last.tiered.offset.enable group.consumer.assignment.interval.ms
        group.consumer.assignor.offload.enable group.consumer.max.assignment.interval.ms
        group.consumer.min.assignment.interval.ms group.consumer.regex.refresh.interval.ms
        group.coordinator.rebalance.protocols group.share. group.streams. initial.broker.registration.timeout.ms
        inter.broker.protocol.version internal.metadata. kafka.metrics. leader.imbalance.per.broker.percentage
        listener.name. log.cleaner.io.max.bytes.per.second log.dir.failure.timeout.ms
        log.flush.start.offset.checkpoint.interval.ms log.local.retention. log.message.downconversion.enable
        log.message.format.version log.message.timestamp.difference.max.ms log.preallocate log.remote.
        max.request.partition.size.limit metadata.log. metadata.max. metric.reporters metrics.jmx.
        metrics.num.samples metrics.recording.level metrics.sample.window.ms
        offsets.commit.required.acks offsets.topic.compression.codec producer.id.expiration.check.interval.ms
        remote. replica.fetch.backoff.ms replica.fetch.min.bytes
        replica.high.watermark.checkpoint.interval.ms replication.quota. request.timeout.ms
        rlmm.config. rsm.config. server.max.startup.time.ms share. socket.connection.setup.
        telemetry.max.bytes transaction.abort.timed.out.transaction.cleanup.interval.ms
        transaction.partition.verification.enable transaction.two.phase.commit.enable
        unclean.leader.election.interval.ms unstable. zookeeper.clientCnxnSocket zookeeper.max.in.flight.requests
        zookeeper.metadata.migration. zookeeper.sync.time.ms
        """,
    ),
)

PROTECTIONS: Final = (
    Protection("security.protocol", "a protocol outside the listeners setting", ("PLAINTEXT",)),
    Protection("ssl.cipher.suites", "a choice of TLS cipher suites"),
    Protection("ssl.engine.factory.class", "a custom TLS engine"),
    Protection("sasl.server.callback.handler.class", "a custom check of passwords"),
    Protection("sasl.client.callback.handler.class", "a custom source of passwords"),
    Protection("sasl.login.callback.handler.class", "a custom source of passwords"),
    Protection("sasl.login.class", "a custom login"),
    Protection("zookeeper.ssl.cipher.suites", "a choice of TLS cipher suites"),
    Protection("zookeeper.ssl.crl.enable", "a check for revoked certificates", ("false",)),
    Protection("zookeeper.ssl.ocsp.enable", "a check for revoked certificates", ("false",)),
    Protection(
        "principal.builder.class",
        "a custom identity for clients",
        ("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",),
    ),
    Protection("create.topic.policy.class.name", "a policy on new topics"),
    Protection("alter.config.policy.class.name", "a policy on changes to settings"),
    Protection("max.connection.creation.rate", "a limit on the rate of new connections", (str(INT_MAX),)),
    Protection("client.quota.callback.class", "a custom source of quotas"),
    Protection("quota.producer.default", "a quota outside the quota APIs"),
    Protection("quota.consumer.default", "a quota outside the quota APIs"),
)

# Each of the above can also be written `listener.name.NAME.KEY`. This one is a protection only in that form.
LISTENER_LIMIT: Final = Protection("max.connections", "a connection limit per listener", (str(INT_MAX),))
