import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Logs in with Apache Kafka's own client. */
public class Login {
    static boolean loggedInAgain(KafkaProducer<String, String> producer) {
        return producer.metrics().values().stream().anyMatch(metric ->
                metric.metricName().name().equals("successful-reauthentication-total") && (Double) metric.metricValue() > 0);
    }

    static String roundTrip(Properties config, String topic) throws Exception {
        var untilSecondLogin = config.remove("until.second.login") != null;
        var value = java.util.UUID.randomUUID().toString();
        RecordMetadata written;
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            do {
                written = producer.send(new ProducerRecord<>(topic, value)).get();
            } while (untilSecondLogin && !loggedInAgain(producer));
        } catch (ExecutionException e) {
            return e.getCause() instanceof SaslAuthenticationException ? "refused" : e.toString();
        }
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            var partition = new TopicPartition(topic, written.partition());
            consumer.assign(List.of(partition));
            consumer.seek(partition, written.offset());
            while (true) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    return record.value().equals(value) ? "ok" : record.value();
                }
            }
        }
    }

    public static void main(String[] args) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            var config = new Properties();
            for (var pair : line.split("\t")) {
                var parts = pair.split("=", 2);
                config.put(parts[0], parts[1]);
            }
            System.out.println(roundTrip(config, args[0]));
        }
    }
}
