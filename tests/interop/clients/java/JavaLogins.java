import java.io.FileReader;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.MetricName;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Runs the Java client with the settings in a file, so that one JVM can try many ways in.
 *
 * <pre>
 * echo (FILE TOPIC)...   sends each topic its own name, and prints what a group then reads there
 * renew FILE TOPIC       produces until it has logged in again twice, and prints how often that failed
 * </pre>
 */
public final class JavaLogins {
  public static void main(String[] args) throws Exception {
    for (int i = 1; i < args.length; i += 2) {
      Properties config = new Properties();
      try (var file = new FileReader(args[i])) {
        config.load(file);
      }
      if (args[0].equals("echo")) echo(config, args[i + 1]);
      else renew(config, args[i + 1]);
    }
  }

  private static void echo(Properties config, String topic) throws Exception {
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      producer.send(new ProducerRecord<>(topic, topic)).get();
    }
    config.put("group.id", topic);
    config.put("auto.offset.reset", "earliest");
    config.put("fetch.max.wait.ms", "20"); // Closing waits for the last fetch.
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(topic));
      var records = consumer.poll(Duration.ofSeconds(60));
      records.forEach(record -> System.out.println(record.value()));
    }
  }

  private static void renew(Properties config, String topic) throws Exception {
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      while (total(producer.metrics(), "successful-reauthentication-total") < 2) {
        producer.send(new ProducerRecord<>(topic, topic)).get();
      }
      System.out.println((int) total(producer.metrics(), "failed-reauthentication-total"));
    }
  }

  private static double total(Map<MetricName, ? extends Metric> metrics, String name) {
    return metrics.values().stream()
        .filter(metric -> metric.metricName().name().equals(name))
        .mapToDouble(metric -> (Double) metric.metricValue())
        .sum();
  }
}
