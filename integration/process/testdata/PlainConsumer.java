import java.net.HttpURLConnection;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A textbook consumer that posts some records to a URL. Arguments: brokers group protocol topic url count. */
public class PlainConsumer {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", args[0], "group.id", args[1], "group.protocol", args[2],
            "enable.auto.commit", false, "max.poll.records", 100,
            // Fail if Spout left no offset that this consumer can use.
            "auto.offset.reset", "none");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(args[3]));
            for (int left = Integer.parseInt(args[5]); left > 0; consumer.commitSync()) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    var request = (HttpURLConnection) URI.create(args[4]).toURL().openConnection();
                    request.setRequestProperty("Spout-Topic", record.topic());
                    request.setRequestProperty("Spout-Partition", "" + record.partition());
                    request.setRequestProperty("Spout-Offset", "" + record.offset());
                    request.setRequestProperty("Spout-Key", record.key());
                    request.setRequestProperty("Spout-Attempt", "1");
                    request.setDoOutput(true);
                    request.getOutputStream().write(record.value().getBytes());
                    if (request.getResponseCode() != 204) {
                        throw new IllegalStateException("status " + request.getResponseCode());
                    }
                    request.getInputStream().close();
                    left--;
                }
            }
        }
    }
}
