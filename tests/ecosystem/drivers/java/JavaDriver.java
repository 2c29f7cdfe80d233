// Drives Kafka's Java client, with only the calls that both 2.8 and 4.x have.

import static java.lang.Integer.parseInt;
import static java.util.stream.Collectors.joining;

import java.time.Duration;
import java.util.*;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.*;

public class JavaDriver implements Conversation.Answerer {
    static final String RETENTION = "retention.ms";

    final String address;
    final Admin admin;
    private final Map<String, AutoCloseable> members = new HashMap<>();

    JavaDriver(String address) {
        this.address = address;
        admin = Admin.create(Map.of("bootstrap.servers", address));
    }

    public static void main(String[] arguments) throws Exception {
        Conversation.hold(new JavaDriver(arguments[0]));
    }

    @Override
    public Object answer(String action, List<String> words) throws Exception {
        String name = words.isEmpty() ? null : words.get(0);
        switch (action) {
            case "produce" -> produce(words.stream().skip(1).map(word -> toRecord(name, word)).toList());
            case "join" -> members.put(name, join(name, words.get(1), words.get(2)));
            case "leave" -> members.remove(name).close();
            case "create_topic" -> createTopic(
                new NewTopic(name, parseInt(words.get(1)), (short) 1).configs(Map.of(RETENTION, words.get(2))));
            case "add_partitions" -> addPartitions(name, parseInt(words.get(1)));
            case "set_retention" -> {
                var change = new AlterConfigOp(new ConfigEntry(RETENTION, words.get(1)), AlterConfigOp.OpType.SET);
                admin.incrementalAlterConfigs(Map.of(resource(name), List.of(change))).all().get();
            }
            case "delete_topic" -> admin.deleteTopics(List.of(name)).all().get();
            case "delete_group" -> admin.deleteConsumerGroups(List.of(name)).all().get();
            default -> {
                return lookUp(action, name, words);
            }
        }
        return "";
    }

    private Object lookUp(String action, String name, List<String> words) throws Exception {
        return switch (action) {
            case "describe_topic" -> {
                var settings = admin.describeConfigs(List.of(resource(name))).all().get().get(resource(name));
                yield partitionCount(name) + " " + settings.get(RETENTION).value();
            }
            case "end_offset" -> {
                var partition = new TopicPartition(name, parseInt(words.get(1)));
                yield admin.listOffsets(Map.of(partition, OffsetSpec.latest())).partitionResult(partition).get().offset();
            }
            case "list_groups" ->
                admin.listConsumerGroups().all().get().stream().map(group -> group.groupId()).collect(joining(" "));
            case "describe_group" -> {
                var group = admin.describeConsumerGroups(List.of(name)).all().get().get(name);
                yield group.state() + " " + group.members().stream().map(each -> each.clientId()).collect(joining(" "));
            }
            case "committed" -> admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get()
                .get(new TopicPartition(words.get(1), parseInt(words.get(2)))).offset();
            default -> throw new IllegalArgumentException("no such action: " + action);
        };
    }

    void createTopic(NewTopic topic) throws Exception {
        admin.createTopics(List.of(topic)).all().get();
    }

    void addPartitions(String topic, int total) throws Exception {
        admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(total))).all().get();
    }

    int partitionCount(String topic) throws Exception {
        // The versions have no method in common for the result of describeTopics.
        try (var consumer = new KafkaConsumer<>(consumerSettings("describer", "unused"))) {
            return consumer.partitionsFor(topic).size();
        }
    }

    Map<String, Object> producerSettings() {
        return Map.of(
            "bootstrap.servers", address, "enable.idempotence", true, "compression.type", "lz4",
            "key.serializer", StringSerializer.class, "value.serializer", StringSerializer.class);
    }

    Map<String, Object> consumerSettings(String member, String group) {
        return Map.of(
            "bootstrap.servers", address, "client.id", member, "group.id", group,
            "auto.offset.reset", "earliest", "enable.auto.commit", false,
            "heartbeat.interval.ms", 100, "fetch.max.wait.ms", 100,
            "key.deserializer", StringDeserializer.class, "value.deserializer", StringDeserializer.class);
    }

    void produce(List<ProducerRecord<String, String>> records) throws Exception {
        try (var producer = new KafkaProducer<String, String>(producerSettings())) {
            for (var sent : records.stream().map(producer::send).toList()) sent.get();
        }
    }

    /** Closing the result leaves the group. */
    AutoCloseable join(String member, String group, String topic) {
        var leaving = new AtomicBoolean();
        var reading = new Thread(() -> {
            try (var consumer = new KafkaConsumer<String, String>(consumerSettings(member, group))) {
                consumer.subscribe(List.of(topic));
                while (!leaving.get()) {
                    var records = consumer.poll(Duration.ofMillis(100));
                    records.forEach(record -> report(member, record));
                    if (!records.isEmpty()) consumer.commitSync();
                }
            }
        });
        reading.start();
        return () -> {
            leaving.set(true);
            reading.join();
        };
    }

    static void report(String member, ConsumerRecord<String, String> record) {
        String note = new String(record.headers().lastHeader("note").value());
        Conversation.say("record %s %d %d %s %s %s".formatted(
            member, record.partition(), record.offset(), record.key(), record.value(), note));
    }

    private static ProducerRecord<String, String> toRecord(String topic, String word) {
        String[] parts = word.split(",");
        var record = new ProducerRecord<>(topic, parseInt(parts[0]), parts[1], parts[2]);
        record.headers().add("note", parts[3].getBytes());
        return record;
    }

    private static ConfigResource resource(String topic) {
        return new ConfigResource(ConfigResource.Type.TOPIC, topic);
    }
}
