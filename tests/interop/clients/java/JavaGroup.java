import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * A group of Java consumers, a thread each. Arguments: bootstrap, topic, group.
 * Reads the commands "join ASSIGNOR", "leave" (the oldest member) and "report", and answers each with a line of JSON:
 * for every present member the partitions that it holds, how many it has given up, and the values that it has received.
 * It exits with an error if a member is given a partition that another holds.
 */
public final class JavaGroup {
  private static final Map<String, String> ASSIGNORS = Map.of("range", "RangeAssignor",
      "roundrobin", "RoundRobinAssignor", "cooperative-sticky", "CooperativeStickyAssignor");
  private static final Map<Integer, Member> OWNERS = new ConcurrentHashMap<>();

  private static Map<String, Object> protocolOf(String assignor) {
    if (assignor.startsWith("server:")) {
      return Map.of("group.protocol", "consumer", "group.remote.assignor", assignor.split(":")[1]);
    }
    return Map.of("heartbeat.interval.ms", 100,
        "partition.assignment.strategy", "org.apache.kafka.clients.consumer." + ASSIGNORS.get(assignor));
  }

  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    Map<String, Object> config = Map.of("bootstrap.servers", args[0], "group.id", args[2],
        "auto.offset.reset", "earliest", "fetch.max.wait.ms", 100);
    Deque<Member> members = new ArrayDeque<>();
    var commands = new BufferedReader(new InputStreamReader(System.in));
    for (String command; (command = commands.readLine()) != null; ) {
      if (command.startsWith("join ")) {
        Map<String, Object> own = new HashMap<>(config);
        own.putAll(protocolOf(command.split(" ")[1]));
        members.add(new Member(own, args[1]));
        members.getLast().start();
      } else if (command.equals("leave")) {
        members.remove().leave();
      }
      System.out.println(members);
    }
    for (Member member : members) member.leave();
  }

  private static final class Member extends Thread implements ConsumerRebalanceListener {
    private final KafkaConsumer<String, String> consumer;
    private final List<String> received = new CopyOnWriteArrayList<>();
    private final AtomicInteger revoked = new AtomicInteger();
    private volatile boolean leaving;

    Member(Map<String, Object> config, String topic) {
      consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
      consumer.subscribe(List.of(topic), this);
    }

    void leave() throws InterruptedException {
      leaving = true;
      join();
    }

    @Override
    public void run() {
      try (consumer) {
        while (!leaving) consumer.poll(Duration.ofMillis(50)).forEach(r -> received.add('"' + r.value() + '"'));
      }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
      for (TopicPartition each : partitions) {
        if (OWNERS.put(each.partition(), this) != null) throw new IllegalStateException(each + " has two owners");
      }
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
      revoked.addAndGet(partitions.size());
      partitions.forEach(each -> OWNERS.remove(each.partition(), this));
    }

    @Override
    public String toString() {
      var held = OWNERS.keySet().stream().filter(partition -> OWNERS.get(partition) == this).sorted().toList();
      return "{\"held\": " + held + ", \"revoked\": " + revoked + ", \"received\": " + received + "}";
    }
  }
}
