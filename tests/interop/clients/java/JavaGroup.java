import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * A group of Java consumers, a thread each. Arguments: bootstrap, topic, group, assignor class.
 * Reads the commands "join", "leave" (the oldest member) and "report", and answers each with a line of JSON:
 * for every present member the partitions that it holds and the values that it has received.
 */
public final class JavaGroup {
  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
    Map<String, Object> config = Map.of("bootstrap.servers", args[0], "group.id", args[2],
        "partition.assignment.strategy", args[3], "auto.offset.reset", "earliest",
        "heartbeat.interval.ms", 100, "fetch.max.wait.ms", 100);
    Deque<Member> members = new ArrayDeque<>();
    var commands = new BufferedReader(new InputStreamReader(System.in));
    for (String command; (command = commands.readLine()) != null; ) {
      if (command.equals("join")) {
        members.add(new Member(config, args[1]));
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
    private volatile List<Integer> held = List.of();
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
      held = partitions.stream().map(TopicPartition::partition).toList();
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
      held = List.of();
    }

    @Override
    public String toString() {
      return "{\"held\": " + held + ", \"received\": " + received + "}";
    }
  }
}
