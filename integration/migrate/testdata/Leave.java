import io.confluent.parallelconsumer.PCRetriableException;
import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Runs Parallel Consumer on BROKERS GROUP TOPIC until it is told to stop, and never finishes a record whose value is "leave". */
public class Leave {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", args[0], "group.id", args[1], "enable.auto.commit", "false", "auto.offset.reset", "earliest");
        var processor = ParallelStreamProcessor.createEosStreamProcessor(ParallelConsumerOptions.<String, String>builder()
            .consumer(new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer()))
            .ordering(ParallelConsumerOptions.ProcessingOrder.UNORDERED)
            .messageBufferSize(100_000)
            .commitInterval(Duration.ofMillis(200))
            .defaultMessageRetryDelay(Duration.ofHours(1))
            .build());
        Runtime.getRuntime().addShutdownHook(new Thread(processor::closeDontDrainFirst));
        processor.subscribe(List.of(args[2]));
        processor.poll(record -> {
            if (record.value().equals("leave")) {
                throw new PCRetriableException("left unfinished");
            }
        });
        Thread.currentThread().join();
    }
}
