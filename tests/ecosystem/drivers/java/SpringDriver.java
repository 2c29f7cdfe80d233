// Drives Spring for Apache Kafka. What Spring has no call for goes to the Java client beneath it.

import java.util.*;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.kafka.annotation.*;
import org.springframework.kafka.config.*;
import org.springframework.kafka.core.*;
import org.springframework.kafka.listener.ContainerProperties.AckMode;
import org.springframework.kafka.support.Acknowledgment;

public class SpringDriver extends JavaDriver {
    private final KafkaTemplate<String, String> template;
    private final KafkaAdmin topics;

    @EnableKafka
    public record Listener(String member, String topic) {
        @KafkaListener(topics = "#{__listener.topic()}", concurrency = "2")
        public void listen(ConsumerRecord<String, String> record, Acknowledgment acknowledgment) {
            report(member, record);
            acknowledgment.acknowledge();
        }
    }

    SpringDriver(String address) {
        super(address);
        template = new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(producerSettings()));
        topics = new KafkaAdmin(Map.of("bootstrap.servers", address));
    }

    public static void main(String[] arguments) throws Exception {
        Conversation.hold(new SpringDriver(arguments[0]));
    }

    @Override
    void produce(List<ProducerRecord<String, String>> records) throws Exception {
        for (var sent : records.stream().map(record -> template.send(record)).toList()) sent.get();
    }

    @Override
    AutoCloseable join(String member, String group, String topic) {
        var containers = new ConcurrentKafkaListenerContainerFactory<String, String>();
        containers.setConsumerFactory(new DefaultKafkaConsumerFactory<>(consumerSettings(member, group)));
        containers.getContainerProperties().setAckMode(AckMode.MANUAL);
        containers.getContainerProperties().setPollTimeout(100);
        var application = new AnnotationConfigApplicationContext();
        application.registerBean("kafkaListenerContainerFactory", KafkaListenerContainerFactory.class, () -> containers);
        application.registerBean(Listener.class, () -> new Listener(member, topic));
        application.refresh();
        return application;
    }

    @Override
    void createTopic(NewTopic topic) {
        topics.createOrModifyTopics(topic);
    }

    @Override
    void addPartitions(String topic, int total) {
        topics.createOrModifyTopics(TopicBuilder.name(topic).partitions(total).build());
    }

    @Override
    int partitionCount(String topic) {
        return topics.describeTopics(topic).get(topic).partitions().size();
    }
}
