// Lets the Python tests use Kafka's Java client: prints a loopback port, and answers lines of JSON sent to it.

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.net.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

public class ClientDriver implements ConsumerRebalanceListener {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final List<Object> rebalances = new ArrayList<>();
    private KafkaConsumer<String, String> member;

    public static void main(String[] arguments) throws IOException {
        var listener = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
        System.out.println(listener.getLocalPort());
        System.setOut(System.err);
        new Thread(() -> {
            new Scanner(System.in).hasNext();
            System.exit(0);
        }).start();
        while (true) {
            Socket connection = listener.accept();
            new Thread(() -> new ClientDriver().converse(connection)).start();
        }
    }

    private void converse(Socket connection) {
        try (connection) {
            var input = new BufferedReader(new InputStreamReader(connection.getInputStream(), UTF_8));
            for (String line; (line = input.readLine()) != null; ) {
                Map<String, Object> reply;
                try {
                    reply = Collections.singletonMap("result", answer(JSON.readTree(line)));
                } catch (Exception error) {
                    reply = Map.of("error", error.toString());
                }
                connection.getOutputStream().write((JSON.writeValueAsString(reply) + "\n").getBytes(UTF_8));
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private Object answer(JsonNode call) throws Exception {
        String topic = call.get("topic").asText();
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", call.get("address").asText()));
        call.path("settings").properties().forEach(each -> settings.put(each.getKey(), each.getValue().asText()));
        switch (call.get("action").asText()) {
            case "produce" -> produce(settings, topic, call.get("records"));
            case "subscribe" -> subscribe(settings, topic);
            case "commit" -> member.commitSync();
            case "close" -> member.close();
            case "poll" -> {
                return poll();
            }
            case "offset_for_time" -> {
                return offsetForTime(settings, new TopicPartition(topic, 0), call.get("timestamp_ms").asLong());
            }
            default -> throw new IllegalArgumentException(call.toString());
        }
        return null;
    }

    private static KafkaConsumer<String, String> consumer(Map<String, Object> settings) {
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    private void subscribe(Map<String, Object> settings, String topic) {
        member = consumer(settings);
        if (topic.startsWith("^")) member.subscribe(new SubscriptionPattern(topic), this);
        else member.subscribe(List.of(topic), this);
    }

    private static void produce(Map<String, Object> settings, String topic, JsonNode records) throws Exception {
        var sends = new ArrayList<Future<RecordMetadata>>();
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (JsonNode each : records) {
                Long time = each.get("timestamp_ms").isNull() ? null : each.get("timestamp_ms").asLong();
                var record = new ProducerRecord<>(
                    topic, each.get("partition").asInt(), time, each.get("key").textValue(), each.get("value").textValue());
                for (JsonNode header : each.get("headers")) {
                    record.headers().add(header.get(0).asText(), header.get(1).asText().getBytes(UTF_8));
                }
                sends.add(producer.send(record));
            }
        }
        for (var send : sends) send.get();
    }

    private static Long offsetForTime(Map<String, Object> settings, TopicPartition partition, long time) {
        try (var consumer = consumer(settings)) {
            OffsetAndTimestamp found = consumer.offsetsForTimes(Map.of(partition, time)).get(partition);
            return found == null ? null : found.offset();
        }
    }

    private Object poll() {
        var records = new ArrayList<Object>();
        for (var each : member.poll(Duration.ofMillis(50))) {
            var headers = new ArrayList<Object>();
            each.headers().forEach(header -> headers.add(List.of(header.key(), new String(header.value(), UTF_8))));
            records.add(Arrays.asList(each.partition(), each.key(), each.value(), headers, each.timestamp(), each.offset()));
        }
        var polled = Map.of("records", records, "rebalances", List.copyOf(rebalances));
        rebalances.clear();
        return polled;
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        rebalances.add(List.of("assigned", partitions.stream().map(TopicPartition::partition).toList()));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        rebalances.add(List.of("revoked", partitions.stream().map(TopicPartition::partition).toList()));
    }
}
