import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * The writer and the trader of tests/faults/clients.py, with its arguments and the events of tests/faults/history.py.
 * Unlike those, the writer keeps several batches in flight, and the trader keeps its producer through every timeout,
 * since KIP-890 fences late requests.
 */
public final class FaultClient {
  private static final List<String> WRITTEN = List.of("input", "input", "recent", "table");
  private static final List<String> TRADED = List.of("ledger", "recent", "table");
  // As in tests/faults/topics.py.
  private static final Map<String, Integer> PARTITIONS = Map.of("input", 3, "ledger", 2, "recent", 2, "table", 2);
  private static final int KEYS = 24;
  private static final int RETRY_WINDOW = 5;

  private final String name;
  private final String life;
  private final String round;
  private final Random choices;
  private final FileOutputStream history;
  private final Map<String, Object> shared;
  private volatile boolean stopping;
  private int names;

  private FaultClient(String[] args) throws IOException {
    name = args[0];
    life = args[1];
    round = args[3];
    choices = new Random(String.join("/", args[2], round, name, life).hashCode());
    history = new FileOutputStream("%s/%s.%03d.history".formatted(args[4], name, Integer.parseInt(life)));
    shared = Map.of(
        "bootstrap.servers", String.join(",", Arrays.copyOfRange(args, 5, args.length)),
        "request.timeout.ms", 2000,
        "socket.connection.setup.timeout.ms", 2000,
        "socket.connection.setup.timeout.max.ms", 2000,
        "metadata.max.age.ms", 2000,
        "enable.metrics.push", false);
  }

  public static void main(String[] args) throws Exception {
    FaultClient client = new FaultClient(args);
    Thread main = Thread.currentThread();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      client.stopping = true;
      try {
        main.join();
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      }
    }));
    if (client.name.startsWith("writer")) client.write();
    else client.trade();
  }

  private void write() throws InterruptedException {
    var producer = newProducer(Map.of("delivery.timeout.ms", Integer.MAX_VALUE));
    String session = unique();
    // The client bounds each connection's requests, so batches to a new leader can push one that a silent leader
    // holds out of the brokers' retry window. This bounds each partition's, from its oldest unanswered record on.
    Map<TopicPartition, Queue<Future<?>>> windows = new HashMap<>();
    // A leader that does not know the producer takes any sequence, so nothing may overtake the first batch.
    Set<TopicPartition> begun = new HashSet<>();
    while (!stopping) {
      for (int more = 1 + choices.nextInt(6); more > 0; more--) {
        TopicPartition to = partitionOf(anyOf(WRITTEN));
        Queue<Future<?>> window = windows.computeIfAbsent(to, unused -> new ArrayDeque<>());
        for (; !window.isEmpty() && window.peek().isDone(); window.remove()) begun.add(to);
        if (window.size() < (begun.contains(to) ? RETRY_WINDOW : 1)) window.add(send(producer, to, session, null));
      }
      Thread.sleep(choices.nextInt(150));
    }
    producer.close(Duration.ofSeconds(10));
  }

  private void trade() throws InterruptedException {
    KafkaConsumer<String, String> consumer = ledgerReader();
    while (!stopping) {
      KafkaProducer<String, String> producer = newProducer(Map.of(
          "transactional.id", name,
          "transaction.timeout.ms", 10_000,
          "max.block.ms", 10_000,
          "delivery.timeout.ms", 15_000));
      String session = unique();
      try {
        retried(producer::initTransactions);
        while (!stopping) transact(producer, consumer, session);
      } catch (KafkaException | IllegalStateException e) {
        System.err.println(System.currentTimeMillis() / 1000 + " " + e + ", from " + e.getCause());
      } finally {
        producer.close(Duration.ZERO);
      }
    }
  }

  private void transact(KafkaProducer<String, String> producer, KafkaConsumer<String, String> consumer, String session)
      throws InterruptedException {
    String transaction = unique();
    producer.beginTransaction();
    send(producer, partitionOf("ledger"), session, transaction);
    for (int more = 1 + choices.nextInt(4); more > 0; more--) {
      send(producer, partitionOf(anyOf(TRADED)), session, transaction);
    }
    producer.flush();
    Thread.sleep(choices.nextInt(300));
    for (var got : consumer.poll(Duration.ofMillis(5))) {
      String write = new String(got.headers().lastHeader("write").value(), UTF_8);
      record("Poll", name, got.topic() + "-" + got.partition(), got.offset(), write, now(), true, transaction);
    }
    if (choices.nextInt(8) == 0) {
      retried(producer::abortTransaction);
    } else {
      record("Committing", transaction, now());
      retried(producer::commitTransaction);
      record("Committed", transaction);
    }
  }

  private TopicPartition partitionOf(String kind) {
    return new TopicPartition(kind + "." + round, choices.nextInt(PARTITIONS.get(kind)));
  }

  private Future<?> send(KafkaProducer<String, String> producer, TopicPartition to, String session, String transaction) {
    String write = unique();
    String key = to.topic().startsWith("table.") ? "key-" + choices.nextInt(KEYS) : null;
    boolean tombstone = key != null && choices.nextInt(5) == 0;
    var message = new ProducerRecord<>(to.topic(), to.partition(), key, tombstone ? null : write);
    message.headers().add("write", write.getBytes(UTF_8));
    record("Send", write, name, to.toString(), now(), key, tombstone, session, transaction);
    return producer.send(message, (stored, error) -> {
      if (error != null) record("Failed", write, error.getClass().getSimpleName(), false);
      else record("Ack", write, stored.hasOffset() ? stored.offset() : null);
    });
  }

  private KafkaProducer<String, String> newProducer(Map<String, Object> own) {
    Map<String, Object> settings = new HashMap<>(shared);
    settings.putAll(own);
    return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
  }

  private KafkaConsumer<String, String> ledgerReader() {
    Map<String, Object> settings = new HashMap<>(shared);
    settings.putAll(Map.of("isolation.level", "read_committed", "auto.offset.reset", "earliest"));
    var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    var partitions = List.of(new TopicPartition("ledger." + round, 0), new TopicPartition("ledger." + round, 1));
    partitions.forEach(partition -> record("Seek", name, partition.toString(), 0));
    consumer.assign(partitions);
    return consumer;
  }

  private static void retried(Runnable step) {
    while (true) {
      try {
        step.run();
        return;
      } catch (TimeoutException e) {
        System.err.println(System.currentTimeMillis() / 1000 + " " + e);
      }
    }
  }

  private String anyOf(List<String> kinds) {
    return kinds.get(choices.nextInt(kinds.size()));
  }

  private String unique() {
    return name + "." + life + "/" + names++;
  }

  private static double now() {
    return System.nanoTime() / 1e9;
  }

  /** No text in an event needs escaping. */
  private synchronized void record(Object... fields) {
    String line = Arrays.stream(fields)
        .map(field -> field instanceof String ? "\"" + field + "\"" : String.valueOf(field))
        .collect(Collectors.joining(", ", "[", "]\n"));
    try {
      history.write(line.getBytes(UTF_8));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
