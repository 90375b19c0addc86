import java.time.Duration;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Prints a topic as the Java client reads it: Read.java BROKER TOPIC PARTITIONS. */
public class Read {
    public static void main(String[] args) {
        var partitions = IntStream.range(0, Integer.parseInt(args[2])).mapToObj(i -> new TopicPartition(args[1], i)).toList();
        Map<String, Object> config = Map.of("bootstrap.servers", args[0]);
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            long deadline = System.nanoTime() + Duration.ofMinutes(1).toNanos();
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                if (System.nanoTime() > deadline) {
                    throw new IllegalStateException("the end offsets were never reached");
                }
                for (var r : consumer.poll(Duration.ofMillis(200))) {
                    System.out.println(r.partition() + " " + r.offset() + " " + r.timestamp() + " " + r.key() + " " + r.value());
                }
            }
        }
    }
}
