import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Produces and consumes with Apache Kafka's own client. */
public class Client {
    static volatile boolean running = true;

    static void produce(String brokers, String topic) throws Exception {
        var config = new Properties();
        config.put("bootstrap.servers", brokers);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            var sent = new ArrayList<Future<RecordMetadata>>();
            for (String line; (line = input.readLine()) != null; ) {
                var parts = line.split(":", 2);
                sent.add(producer.send(new ProducerRecord<>(topic, parts[0], parts[1])));
            }
            for (var acknowledgement : sent) {
                acknowledgement.get();
            }
        }
    }

    static void consume(String brokers, String topic, String group) {
        var config = new Properties();
        config.put("bootstrap.servers", brokers);
        config.put("group.id", group);
        config.put("auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (running) {
                for (var record : consumer.poll(java.time.Duration.ofMillis(500))) {
                    System.out.printf("%d %d %s:%s%n", record.partition(), record.offset(), record.key(), record.value());
                }
            }
        }
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("produce")) {
            produce(args[1], args[2]);
            return;
        }
        var closed = new CompletableFuture<Void>();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            running = false;
            closed.join();
        }));
        try {
            consume(args[1], args[2], args[3]);
        } finally {
            closed.complete(null);
        }
    }
}
