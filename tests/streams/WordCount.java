// Counts the words of the topic "lines" into the topic "counts". Each argument is a setting, as key=value.

import java.util.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.state.KeyValueStore;

public class WordCount implements StateRestoreListener {
    public static void main(String[] arguments) throws Exception {
        System.setProperty("log4j2.level", "WARN");
        var settings = new Properties();
        for (String argument : arguments) {
            String[] pair = argument.split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        var streams = new KafkaStreams(topology(), settings);
        streams.setGlobalStateRestoreListener(new WordCount());
        // An application that gives up must fail the test, not be replaced quietly.
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        });
        streams.start();
        System.in.read();  // Ends when the test does, however that comes about.
        Runtime.getRuntime().halt(0);
    }

    private static Topology topology() {
        // Without a cache every count is written. The changelog's segments are short, so that it is compacted soon.
        var store = Materialized.<String, Long, KeyValueStore<Bytes, byte[]>>as("totals")
            .withCachingDisabled()
            .withLoggingEnabled(Map.of("segment.ms", "1000", "min.cleanable.dirty.ratio", "0.01"));
        var builder = new StreamsBuilder();
        builder.stream("lines", Consumed.with(Serdes.String(), Serdes.String()))
            .flatMapValues(line -> List.of(line.split(" ")))
            .groupBy((key, word) -> word, Grouped.with("words", Serdes.String(), Serdes.String()))
            .count(store)
            .toStream()
            .mapValues(count -> count.toString())
            .to("counts", Produced.with(Serdes.String(), Serdes.String()));
        return builder.build();
    }

    @Override
    public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

    @Override
    public void onBatchRestored(TopicPartition partition, String store, long end, long count) {}

    @Override
    public void onRestoreEnd(TopicPartition partition, String store, long count) {
        System.out.println("restored " + count + " records from " + partition);
    }
}
