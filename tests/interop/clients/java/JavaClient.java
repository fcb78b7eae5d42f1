import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.IntegerSerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives the Java client with its defaults. The commands and the line format are in support/drivers.py. */
public final class JavaClient {
  public static void main(String[] args) throws Exception {
    Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", args[1]));
    String topic = args[2];
    List<String> rest = List.of(args).subList(3, args.length);
    switch (args[0]) {
      case "produce" -> produce(config, topic, rest);
      case "produce-integer-keys" -> produceIntegerKeys(config, topic, rest);
      case "consume" -> consume(config, topic, rest.get(0), Integer.parseInt(rest.get(1)));
      default -> throw new IllegalArgumentException(args[0]);
    }
  }

  private static void produce(Map<String, Object> config, String topic, List<String> codecs) throws Exception {
    List<String> lines = new BufferedReader(new InputStreamReader(System.in)).lines().toList();
    for (String codec : codecs) {
      config.put("compression.type", codec);
      try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
        List<Future<?>> sent = new ArrayList<>();
        for (String line : lines) sent.add(producer.send(parse(topic, line.split(" "))));
        for (Future<?> result : sent) result.get();
      }
    }
  }

  private static void produceIntegerKeys(Map<String, Object> config, String topic, List<String> keys) throws Exception {
    try (var producer = new KafkaProducer<>(config, new IntegerSerializer(), new StringSerializer())) {
      for (String key : keys) producer.send(new ProducerRecord<>(topic, Integer.valueOf(key), key)).get();
    }
  }

  private static void consume(Map<String, Object> config, String topic, String group, int left) {
    config.put("group.id", group);
    config.put("auto.offset.reset", "earliest");
    try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      consumer.subscribe(List.of(topic));
      while (left > 0) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          var words = new ArrayList<>(List.of("" + record.partition(), encode(record.key()), encode(record.value())));
          for (var header : record.headers()) {
            words.add(encode(header.key().getBytes(StandardCharsets.UTF_8)));
            words.add(encode(header.value()));
          }
          System.out.println(String.join(" ", words));
          left--;
        }
      }
    }
  }

  private static ProducerRecord<byte[], byte[]> parse(String topic, String[] words) {
    var record = new ProducerRecord<>(topic, Integer.valueOf(words[0]), decode(words[1]), decode(words[2]));
    for (int i = 3; i < words.length; i += 2) {
      record.headers().add(new String(decode(words[i]), StandardCharsets.UTF_8), decode(words[i + 1]));
    }
    return record;
  }

  private static byte[] decode(String word) {
    return word.equals("-") ? null : HexFormat.of().parseHex(word.substring(1));
  }

  private static String encode(byte[] data) {
    return data == null ? "-" : "x" + HexFormat.of().formatHex(data);
  }
}
