import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;

/** Prints how many partitions a topic has. Arguments: brokers, topic. */
public class CountPartitions {
    public static void main(String[] args) throws Exception {
        try (Admin admin = Admin.create(Map.<String, Object>of("bootstrap.servers", args[0]))) {
            System.out.print(admin.describeTopics(List.of(args[1])).allTopicNames().get().get(args[1]).partitions().size());
        }
    }
}
