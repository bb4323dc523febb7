import com.fasterxml.jackson.databind.JsonNode;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Base64;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.utils.internals.Exit;
import org.apache.kafka.coordinator.group.GroupCoordinatorRecordSerde;
import org.apache.kafka.coordinator.group.generated.CoordinatorRecordJsonConverters;
import org.apache.kafka.tools.consumer.CoordinatorRecordMessageFormatter;

/**
 * Runs Kafka's tools many times in one JVM. Each line of input is a main class
 * and its arguments, separated by tabs. Each line of output is that run's
 * standard output and standard error in base64, separated by a space.
 */
public class ToolDriver {
    public static void main(String[] ignored) throws Exception {
        Exit.setExitProcedure((code, message) -> {
            throw new IllegalStateException("exit " + code);
        });
        PrintStream results = System.out;
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split("\t");
            ByteArrayOutputStream out = new ByteArrayOutputStream();
            ByteArrayOutputStream err = new ByteArrayOutputStream();
            System.setOut(new PrintStream(out, true, StandardCharsets.UTF_8));
            System.setErr(new PrintStream(err, true, StandardCharsets.UTF_8));
            try {
                Object args = Arrays.copyOfRange(words, 1, words.length);
                Class.forName(words[0]).getMethod("main", String[].class).invoke(null, args);
            } catch (InvocationTargetException e) {
                System.err.println(e.getCause());
            }
            Base64.Encoder base64 = Base64.getEncoder();
            results.println(base64.encodeToString(out.toByteArray()) + " " + base64.encodeToString(err.toByteArray()));
            results.flush();
        }
    }

    /**
     * Kafka ships no formatter for the members of KIP-848 groups. This one has
     * Kafka's own decoder print any record, given as "key:value" in base64.
     */
    public static class AnyRecord extends CoordinatorRecordMessageFormatter {
        AnyRecord() {
            super(new GroupCoordinatorRecordSerde());
        }

        public static void main(String[] records) {
            for (String record : records) {
                String[] parts = record.split(":");
                byte[] key = Base64.getDecoder().decode(parts[0]);
                byte[] value = parts.length > 1 ? Base64.getDecoder().decode(parts[1]) : null;
                new AnyRecord().writeTo(new ConsumerRecord<>("__consumer_offsets", 0, 0, key, value), System.out);
            }
        }

        @Override
        protected boolean isRecordTypeAllowed(short type) {
            return true;
        }

        @Override
        protected JsonNode keyAsJson(ApiMessage key) {
            return CoordinatorRecordJsonConverters.writeRecordKeyAsJson(key);
        }

        @Override
        protected JsonNode valueAsJson(ApiMessage value, short version) {
            return CoordinatorRecordJsonConverters.writeRecordValueAsJson(value, version);
        }
    }
}
