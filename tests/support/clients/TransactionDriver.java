// The Java client's side of transactional.py: answers each line of JSON on its input with a line on its output.

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

public class TransactionDriver {
    private static final Map<String, KafkaProducer<String, String>> PRODUCERS = new HashMap<>();
    private static final Map<String, KafkaConsumer<String, String>> CONSUMERS = new HashMap<>();
    private static final Map<String, ConsumerGroupMetadata> MEMBERSHIPS = new HashMap<>();

    public static void main(String[] arguments) throws IOException {
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in));
        PrintStream output = System.out;
        System.setOut(System.err);
        for (String line; (line = input.readLine()) != null; ) {
            JsonNode call = json.readTree(line);
            Map<String, Object> reply;
            try {
                reply = Collections.singletonMap("result", answer(call.get("name").asText(), call));
            } catch (Exception error) {
                reply = Map.of("error", error + ", caused by " + error.getCause());
            }
            output.println(json.writeValueAsString(reply));
        }
        System.exit(0);
    }

    private static Object answer(String name, JsonNode call) throws Exception {
        var settings = new HashMap<String, Object>();
        call.path("settings").properties().forEach(each -> settings.put(each.getKey(), each.getValue().asText()));
        String topic = call.path("topic").asText();
        var producer = PRODUCERS.get(name);
        switch (call.get("action").asText()) {
            case "init" -> {
                PRODUCERS.put(name, new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer()));
                PRODUCERS.get(name).initTransactions();
            }
            case "begin" -> producer.beginTransaction();
            case "send" -> producer.send(
                new ProducerRecord<>(topic, call.get("partition").asInt(), null, call.get("value").asText())).get();
            case "send_offset" -> producer.sendOffsetsToTransaction(
                Map.of(new TopicPartition(topic, 0), new OffsetAndMetadata(call.get("offset").asLong())),
                MEMBERSHIPS.get(call.get("reader").asText()));
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            case "close" -> PRODUCERS.remove(name).close(Duration.ZERO);
            case "subscribe" -> {
                CONSUMERS.put(name, new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer()));
                CONSUMERS.get(name).subscribe(List.of(topic));
            }
            case "poll" -> {
                var values = new ArrayList<String>();
                CONSUMERS.get(name).poll(Duration.ofMillis(50)).forEach(record -> values.add(record.value()));
                MEMBERSHIPS.put(name, CONSUMERS.get(name).groupMetadata());
                return values;
            }
            case "leave" -> CONSUMERS.remove(name).close();
            default -> throw new IllegalArgumentException(call.toString());
        }
        return null;
    }
}
