import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLongArray;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * The application that support/applications.py describes: JavaApplication BOOTSTRAP TOPIC PARTITIONS PAUSE_MS.
 * It answers each line of its input with a report. The line "drain" also ends the producing.
 */
public final class JavaApplication {
  private final Map<String, Object> config;
  private final String topic;
  private final AtomicLongArray sent;
  private final AtomicLongArray acknowledged;
  private final AtomicLongArray consumed;
  private final List<String> errors = new CopyOnWriteArrayList<>();
  private volatile boolean producing = true;
  private volatile boolean consuming = true;

  private JavaApplication(String bootstrap, String topic, int partitions) {
    this.config = Map.of("bootstrap.servers", bootstrap);
    this.topic = topic;
    sent = new AtomicLongArray(partitions);
    acknowledged = new AtomicLongArray(partitions);
    consumed = new AtomicLongArray(partitions);
  }

  public static void main(String[] args) throws Exception {
    var application = new JavaApplication(args[0], args[1], Integer.parseInt(args[2]));
    Thread producer = application.spawn(() -> application.produce(Long.parseLong(args[3])));
    Thread consumer = application.spawn(application::consume);
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      if (line.equals("drain")) {
        application.producing = false;
        producer.join();
      }
      System.out.println(application.report());
    }
    application.producing = false;
    application.consuming = false;
    consumer.join();
    System.out.println(application.report());
  }

  private interface Work {
    void run() throws Exception;
  }

  private Thread spawn(Work work) {
    var thread = new Thread(() -> {
      try {
        work.run();
      } catch (Exception failure) {
        fail(failure.toString());
      }
    });
    thread.start();
    return thread;
  }

  private void produce(long pauseMs) throws InterruptedException {
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      for (; producing; Thread.sleep(pauseMs)) {
        for (int partition = 0; partition < sent.length(); partition++) {
          long number = sent.getAndIncrement(partition);
          producer.send(new ProducerRecord<>(topic, partition, null, Long.toString(number)), (stored, failure) -> {
            if (failure != null) fail(failure.toString());
            else if (stored.offset() != number) fail("record " + number + " was acknowledged as " + stored);
            else acknowledged.incrementAndGet(stored.partition());
          });
        }
      }
    }
  }

  private void consume() {
    var settings = new HashMap<>(config);
    settings.putAll(Map.of("group.id", topic, "auto.offset.reset", "earliest", "enable.auto.commit", "false"));
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(topic));
      while (consuming) {
        var records = consumer.poll(Duration.ofMillis(100));
        for (var record : records) {
          long due = consumed.getAndIncrement(record.partition());
          if (Long.parseLong(record.value()) != due) fail("record " + due + " was due, but there came " + record);
        }
        if (!records.isEmpty()) consumer.commitSync();
      }
    }
  }

  private void fail(String error) {
    if (errors.size() < 10) errors.add('"' + error.replaceAll("[\"\\\\\\p{Cntrl}]", " ") + '"');
  }

  private String report() {
    return "{\"sent\": %s, \"acknowledged\": %s, \"consumed\": %s, \"errors\": %s}"
        .formatted(sent, acknowledged, consumed, errors);
  }
}
