package oracle;

import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Scanner;
import java.util.Set;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.GroupSubscription;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.Subscription;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.RoundRobinAssignor;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.PartitionInfo;
import org.apache.kafka.common.TopicPartition;

/**
 * Runs Kafka's assignors. A case is these words: "range" or "roundrobin"; a list of topics, each a name and a
 * partition count; a list of members, each an id, an instance id or "-", and a list of topic names. A list begins with
 * its length. Each answer is a line that has, for every member, "ID TOPIC:PARTITION ...;" with the partitions sorted.
 */
public final class AssignorOracle {
  private static final Scanner IN = new Scanner(System.in, StandardCharsets.UTF_8);
  private static final Node[] REPLICAS = {new Node(1, "unused", 1)};

  public static void main(String[] args) {
    var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    while (IN.hasNext()) {
      ConsumerPartitionAssignor assignor = IN.next().equals("range") ? new RangeAssignor() : new RoundRobinAssignor();
      var line = new StringBuilder();
      assignor.assign(nextCluster(), nextGroup()).groupAssignment().forEach((member, given) -> {
        line.append(member);
        given.partitions().stream()
            .sorted(Comparator.comparing(TopicPartition::topic).thenComparing(TopicPartition::partition))
            .forEach(each -> line.append(' ').append(each.topic()).append(':').append(each.partition()));
        line.append(';');
      });
      out.println(line);
    }
  }

  private static Cluster nextCluster() {
    List<PartitionInfo> partitions = new ArrayList<>();
    for (int topics = IN.nextInt(); topics > 0; topics--) {
      String topic = IN.next();
      for (int index = 0, count = IN.nextInt(); index < count; index++) {
        partitions.add(new PartitionInfo(topic, index, REPLICAS[0], REPLICAS, REPLICAS));
      }
    }
    return new Cluster("unused", List.of(REPLICAS), partitions, Set.of(), Set.of());
  }

  private static GroupSubscription nextGroup() {
    Map<String, Subscription> members = new HashMap<>();
    for (int left = IN.nextInt(); left > 0; left--) {
      String id = IN.next();
      Optional<String> instance = Optional.of(IN.next()).filter(word -> !word.equals("-"));
      List<String> topics = new ArrayList<>();
      for (int count = IN.nextInt(); count > 0; count--) topics.add(IN.next());
      members.put(id, new Subscription(topics));
      members.get(id).setGroupInstanceId(instance);
    }
    return new GroupSubscription(members);
  }
}
