package oracle;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Message;
import org.apache.kafka.common.protocol.MessageUtil;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.utils.Utils;

/** Reflection over Kafka's generated message classes. */
final class Messages {
  private Messages() {}

  /** By their names in snake case. */
  static Map<String, Field> fields(Class<?> type) {
    Map<String, Field> fields = new LinkedHashMap<>();
    for (Field field : type.getDeclaredFields()) {
      // The private ones are bookkeeping.
      if (Modifier.isStatic(field.getModifiers()) || Modifier.isPrivate(field.getModifiers())) continue;
      field.setAccessible(true);
      fields.put(field.getName().replaceAll("([A-Z])", "_$1").toLowerCase(java.util.Locale.ROOT), field);
    }
    return fields;
  }

  static boolean isArray(Field field) {
    return Collection.class.isAssignableFrom(field.getType());
  }

  /** The type of a field, or of its elements. */
  static Class<?> valueType(Field field) {
    if (!isArray(field)) return field.getType();
    Type generic = field.getType() == List.class ? field.getGenericType() : field.getType().getGenericSuperclass();
    return (Class<?>) ((ParameterizedType) generic).getActualTypeArguments()[0];
  }

  static boolean isStruct(Class<?> type) {
    return Message.class.isAssignableFrom(type);
  }

  @SuppressWarnings("unchecked")
  static Collection<Object> newArray(Field field) throws ReflectiveOperationException {
    if (field.getType() == List.class) return new ArrayList<>();
    return (Collection<Object>) field.getType().getConstructor().newInstance();
  }

  static Message create(Class<?> type) throws ReflectiveOperationException {
    return (Message) type.getConstructor().newInstance();
  }

  static byte[] write(Message message, short version) {
    return Utils.toArray(MessageUtil.toByteBufferAccessor(message, version).buffer());
  }

  static Message read(Class<?> type, byte[] bytes, short version) throws ReflectiveOperationException {
    Message message = create(type);
    message.read(new ByteBufferAccessor(ByteBuffer.wrap(bytes)), version);
    return message;
  }

  /** A value as maps and lists, with strings, bytes and ids in hex. */
  static Object plain(Object value) throws ReflectiveOperationException {
    if (value instanceof Message) {
      Map<String, Object> members = new LinkedHashMap<>();
      for (var field : fields(value.getClass()).entrySet()) {
        members.put(field.getKey(), plain(field.getValue().get(value)));
      }
      return members;
    }
    if (value instanceof Collection<?> array) {
      List<Object> elements = new ArrayList<>();
      for (Object element : array) elements.add(plain(element));
      return elements;
    }
    if (value instanceof Uuid id) {
      return String.format("%016x%016x", id.getMostSignificantBits(), id.getLeastSignificantBits());
    }
    if (value instanceof String text) return plain(text.getBytes(StandardCharsets.UTF_8));
    if (value instanceof MemoryRecords records) return plain(records.buffer());
    if (value instanceof ByteBuffer buffer) return plain(Utils.toArray(buffer));
    if (value instanceof byte[] bytes) return HexFormat.of().formatHex(bytes);
    return value;
  }
}
