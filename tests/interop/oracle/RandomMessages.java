package oracle;

import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.util.Collection;
import java.util.HashSet;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.protocol.Message;
import org.apache.kafka.common.protocol.types.BoundField;
import org.apache.kafka.common.protocol.types.RawTaggedField;
import org.apache.kafka.common.protocol.types.Schema;
import org.apache.kafka.common.protocol.types.TaggedFields;
import org.apache.kafka.common.record.internal.BaseRecords;
import org.apache.kafka.common.record.internal.MemoryRecords;

/** Makes seeded random messages of one version. */
final class RandomMessages {
  private static final String TAGGED = "_tagged_fields";

  private final Random random;
  private final short version;
  private final boolean lossless;

  /** A lossless message is the same but for what Millrace drops: unknown tags, and null in place of records. */
  RandomMessages(long seed, short version, boolean lossless) {
    this.random = new Random(seed);
    this.version = version;
    this.lossless = lossless;
  }

  /** The names of the fields that a struct has in a version. */
  static Set<String> present(Class<?> type, short version) throws ReflectiveOperationException {
    Set<String> names = new HashSet<>();
    for (BoundField field : ((Schema[]) type.getField("SCHEMAS").get(null))[version].fields()) {
      names.add(field.def.name);
      if (field.def.type instanceof TaggedFields tagged) tagged.fields().values().forEach(f -> names.add(f.name));
    }
    return names;
  }

  /** Whether Kafka agrees to write a null there. */
  static boolean nullable(Class<?> type, Field field, short version) throws ReflectiveOperationException {
    if (field.getType().isPrimitive() || field.getType() == Uuid.class) return false;
    Message message = Messages.create(type);
    field.set(message, null);
    try {
      Messages.write(message, version);
      return true;
    } catch (NullPointerException refused) {
      return false;
    }
  }

  Message struct(Class<?> type) throws ReflectiveOperationException {
    Message message = Messages.create(type);
    Set<String> present = present(type, version);
    for (Map.Entry<String, Field> entry : Messages.fields(type).entrySet()) {
      if (!present.contains(entry.getKey())) continue;
      Field field = entry.getValue();
      int choice = random.nextInt(8);
      if (choice == 0 && nullable(type, field, version)) {
        field.set(message, null);
      } else if (choice != 1) {
        field.set(message, Messages.isArray(field) ? array(field) : value(field.getType()));
      }
      if (lossless && field.getType() == BaseRecords.class && field.get(message) == null) {
        field.set(message, MemoryRecords.EMPTY);
      }
    }
    RawTaggedField unknown = new RawTaggedField(50 + random.nextInt(500), bytes());
    if (random.nextInt(4) == 0 && present.contains(TAGGED) && !lossless) message.unknownTaggedFields().add(unknown);
    return message;
  }

  private Collection<Object> array(Field field) throws ReflectiveOperationException {
    Collection<Object> array = Messages.newArray(field);
    Class<?> element = Messages.valueType(field);
    for (int left = Messages.isStruct(element) ? random.nextInt(4) : length(); left > 0; left--) {
      array.add(value(element));
    }
    return array;
  }

  private Object value(Class<?> type) throws ReflectiveOperationException {
    if (type == boolean.class) return random.nextBoolean();
    if (type == byte.class || type == Byte.class) return (byte) random.nextInt();
    if (type == short.class || type == Short.class) return (short) random.nextInt();
    if (type == int.class || type == Integer.class) return random.nextInt();
    if (type == long.class || type == Long.class) return random.nextLong();
    if (type == double.class) return random.nextGaussian() * 1e9;
    if (type == Uuid.class) return new Uuid(random.nextLong(), random.nextLong());
    if (type == String.class) return text();
    if (type == byte[].class) return bytes();
    if (type == ByteBuffer.class) return ByteBuffer.wrap(bytes());
    if (type == BaseRecords.class) return MemoryRecords.readableRecords(ByteBuffer.wrap(bytes()));
    return struct(type);
  }

  /** Now and then long enough for a varint of two bytes. */
  private int length() {
    return random.nextInt(30) == 0 ? 125 + random.nextInt(6) : random.nextInt(6);
  }

  private byte[] bytes() {
    byte[] bytes = new byte[length()];
    random.nextBytes(bytes);
    return bytes;
  }

  private String text() {
    StringBuilder text = new StringBuilder();
    for (int left = length(); left > 0; left--) text.append((char) random.nextInt(left == 3 ? 0x3000 : 0x80));
    return text.toString();
  }
}
