import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Copies COUNT records exactly once, and aborts every third transaction.
 *
 * <p>Arguments: BOOTSTRAP FROM TO COUNT. The group and the transactional id are named as TO is.
 */
public final class JavaTransactions {
  public static void main(String[] args) {
    Map<String, Object> reading =
        Map.of(
            "bootstrap.servers", args[0],
            "group.id", args[2],
            "enable.auto.commit", false,
            "auto.offset.reset", "earliest",
            "isolation.level", "read_committed",
            "fetch.max.wait.ms", 20,
            "max.poll.records", 7);
    Map<String, Object> writing = Map.of("bootstrap.servers", args[0], "transactional.id", args[2]);
    try (var consumer = new KafkaConsumer<>(reading, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        var producer = new KafkaProducer<>(writing, new ByteArraySerializer(), new ByteArraySerializer())) {
      producer.initTransactions();
      consumer.subscribe(List.of(args[1]));
      for (int left = Integer.parseInt(args[3]), number = 0; left > 0; ) {
        var records = consumer.poll(Duration.ofSeconds(1));
        if (records.isEmpty()) continue;
        producer.beginTransaction();
        for (var each : records) {
          producer.send(new ProducerRecord<>(args[2], each.partition(), each.key(), each.value()));
        }
        producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
        if (++number % 3 != 0) {
          producer.commitTransaction();
          left -= records.count();
          continue;
        }
        producer.flush();
        producer.abortTransaction();
        for (var partition : records.partitions()) consumer.seek(partition, records.records(partition).get(0).offset());
      }
    }
  }
}
