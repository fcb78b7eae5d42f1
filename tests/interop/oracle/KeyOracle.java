package oracle;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HexFormat;
import java.util.UUID;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.serialization.Serdes;

/** For each line "TYPE KEY", prints the bytes that Java's serializer writes and their partition among args[0]. */
public class KeyOracle {
    public static void main(String[] args) throws Exception {
        for (String line : new String(System.in.readAllBytes(), UTF_8).split("\n")) {
            String[] words = line.split(" ", 2);
            byte[] key = serialize(words[0], words[1]);
            int partition = BuiltInPartitioner.partitionForKey(key, Integer.parseInt(args[0]));
            System.out.println(HexFormat.of().formatHex(key) + " " + partition);
        }
    }

    private static byte[] serialize(String type, String text) {
        return switch (type) {
            case "String" -> Serdes.String().serializer().serialize("", text);
            case "Short" -> Serdes.Short().serializer().serialize("", Short.valueOf(text));
            case "Integer" -> Serdes.Integer().serializer().serialize("", Integer.valueOf(text));
            case "Long" -> Serdes.Long().serializer().serialize("", Long.valueOf(text));
            case "Float" -> Serdes.Float().serializer().serialize("", Float.valueOf(text));
            case "Double" -> Serdes.Double().serializer().serialize("", Double.valueOf(text));
            case "Boolean" -> Serdes.Boolean().serializer().serialize("", Boolean.valueOf(text));
            case "UUID" -> Serdes.UUID().serializer().serialize("", UUID.fromString(text));
            default -> throw new IllegalArgumentException(type);
        };
    }
}
