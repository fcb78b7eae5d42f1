package oracle;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.protocol.Message;

/**
 * Kafka's side of test_message_oracle.py. Prints lines of JSON: the error codes and API keys, then for each message
 * named in the arguments its defaults and, in every version, its fields and random samples.
 */
public final class MessageOracle {
  private static final int SAMPLES = 24;

  public static void main(String[] names) throws Exception {
    ObjectMapper json = new ObjectMapper();
    Map<String, Short> errors = new LinkedHashMap<>();
    for (Errors error : Errors.values()) errors.put(error.name().toLowerCase(Locale.ROOT), error.code());
    Map<String, Short> apis = new LinkedHashMap<>();
    for (ApiKeys api : ApiKeys.values()) apis.put(api.name, api.id);
    System.out.println(json.writeValueAsString(Map.of("errors", errors, "apis", apis)));
    for (String name : names) System.out.println(json.writeValueAsString(describe(name)));
  }

  private static Class<?> classOf(String name) throws ClassNotFoundException {
    try {
      return Class.forName("org.apache.kafka.common.message." + name + (name.startsWith("ConsumerProtocol") ? "" : "Data"));
    } catch (ClassNotFoundException stored) {
      return Class.forName("org.apache.kafka.coordinator.group.generated." + name);
    }
  }

  private static Map<String, Object> describe(String name) throws ReflectiveOperationException {
    Class<?> type = classOf(name);
    ApiMessage message = (ApiMessage) Messages.create(type);
    boolean request = name.endsWith("Request");
    ApiKeys api = request || name.endsWith("Response") ? ApiKeys.forId(message.apiKey()) : null;
    short last = api == null ? message.highestSupportedVersion() : api.latestVersion(false);
    List<Object> versions = new ArrayList<>();
    for (short version = message.lowestSupportedVersion(); version <= last; version++) {
      Map<String, Boolean> nullable = new LinkedHashMap<>();
      listFields(type, version, "", nullable);
      int header = api == null ? -1 : request ? api.requestHeaderVersion(version) : api.responseHeaderVersion(version);
      versions.add(Map.of("version", version, "header", header, "fields", nullable, "samples", samples(type, version)));
    }
    Object defaults = Messages.plain(unfolded(type));
    return Map.of("name", name, "api_key", message.apiKey(), "defaults", defaults, "versions", versions);
  }

  /** The defaults, with one element in every array of structs so that nested defaults show too. */
  private static Message unfolded(Class<?> type) throws ReflectiveOperationException {
    Message message = Messages.create(type);
    for (Field field : Messages.fields(type).values()) {
      if (!Messages.isStruct(Messages.valueType(field))) continue;
      Object value = unfolded(Messages.valueType(field));
      if (Messages.isArray(field)) {
        Collection<Object> array = Messages.newArray(field);
        array.add(value);
        value = array;
      }
      field.set(message, value);
    }
    return message;
  }

  private static void listFields(Class<?> type, short version, String prefix, Map<String, Boolean> nullable)
      throws ReflectiveOperationException {
    Set<String> present = RandomMessages.present(type, version);
    for (Map.Entry<String, Field> entry : Messages.fields(type).entrySet()) {
      if (!present.contains(entry.getKey())) continue;
      String path = prefix + entry.getKey();
      nullable.put(path, RandomMessages.nullable(type, entry.getValue(), version));
      Class<?> inner = Messages.valueType(entry.getValue());
      if (Messages.isStruct(inner)) listFields(inner, version, path + ".", nullable);
    }
  }

  private static List<Object> samples(Class<?> type, short version) throws ReflectiveOperationException {
    List<Object> samples = new ArrayList<>();
    for (int index = 0; index < SAMPLES; index++) {
      long seed = (type.getName() + "/" + version).hashCode() + index * 0x9e3779b97f4a7c15L;
      byte[] sent = Messages.write(new RandomMessages(seed, version, false).struct(type), version);
      byte[] kept = Messages.write(new RandomMessages(seed, version, true).struct(type), version);
      Object values = Messages.plain(Messages.read(type, kept, version));
      samples.add(Map.of("sent", Messages.plain(sent), "bytes", Messages.plain(kept), "values", values));
    }
    return samples;
  }
}
