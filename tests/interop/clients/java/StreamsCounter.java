import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * Counts the values of the topic ID-words into ID-counts, where ID is the application id. It counts each twice: in a
 * key-value store as "total:WORD", and in a window store as "window:WORD".
 *
 * <p>The argument is a file of Streams settings. Nothing is caught or retried here, and an error ends the process.
 */
public final class StreamsCounter {
  // Windows start from 1970, so no run meets the end of one.
  private static final Duration WINDOW = Duration.ofDays(365 * 200);

  public static void main(String[] args) throws IOException {
    var settings = new Properties();
    try (var file = Files.newBufferedReader(Path.of(args[0]))) {
      settings.load(file);
    }
    var id = settings.getProperty(StreamsConfig.APPLICATION_ID_CONFIG);
    var text = Serdes.String();
    var builder = new StreamsBuilder();
    var words =
        builder.stream(id + "-words", Consumed.with(text, text))
            .selectKey((key, word) -> word)
            .repartition(Repartitioned.with(text, text).withName("by-word"))
            .groupByKey();
    var totals = words.count(Materialized.as("totals")).toStream((word, count) -> "total:" + word);
    var windows =
        words
            .windowedBy(TimeWindows.ofSizeWithNoGrace(WINDOW))
            .count(Materialized.as("windows"))
            .toStream((word, count) -> "window:" + word.key());
    totals.merge(windows).mapValues(count -> count.toString()).to(id + "-counts", Produced.with(text, text));

    var streams = new KafkaStreams(builder.build(), settings);
    streams.setStateListener(
        (state, before) -> {
          if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
        });
    streams.start();
  }
}
