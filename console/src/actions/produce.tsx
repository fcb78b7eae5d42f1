import { useState } from "preact/hooks";
import { encode, type Encoding } from "../core/bytes";
import { optionalNumber, pairs } from "../core/format";
import { post } from "../core/http";
import { Field, type Fields, FormDialog } from "../ui/form";

const Encodings = ({ name, label }: { name: string; label: string }) => (
  <Field label={label}>
    <select name={name}>
      <option value="text">Text</option>
      <option value="hex">Hex</option>
      <option value="base64">Base64</option>
    </select>
  </Field>
);

export function Produce(props: {
  topic: string;
  onProduced: (partition: number, offset: string) => void;
  onClose: () => void;
}) {
  const [tombstone, setTombstone] = useState(false);
  const produce = async (field: Fields) => {
    const bytes = (name: string) => encode(field(name), field(`${name}-encoding`) as Encoding, `The ${name}`);
    const { partition, offset } = await post("produce", {
      topic: props.topic,
      partition: optionalNumber(field("partition"), "The partition"),
      key: field("key") ? bytes("key") : null,
      value: tombstone ? null : bytes("value"),
      headers: pairs(field("headers"), "header").map(([name, value]) => [name, encode(value, "text", "A header")]),
    });
    props.onProduced(partition, offset);
  };
  return (
    <FormDialog title="Produce a record" verb="Produce" action={produce} onClose={props.onClose}>
      <Field label="Key">
        <input name="key" class="code" placeholder="None" />
      </Field>
      <Field label="Value">
        <textarea name="value" rows={6} disabled={tombstone} />
      </Field>
      <label class="check">
        <input type="checkbox" checked={tombstone} onChange={(event) => setTombstone(event.currentTarget.checked)} />
        Tombstone: send null
      </label>
      <div class="row">
        <Encodings name="key-encoding" label="Key is" />
        <Encodings name="value-encoding" label="Value is" />
        <Field label="Partition">
          <input name="partition" inputMode="numeric" placeholder="By the key" />
        </Field>
      </div>
      <Field label="Headers">
        <textarea name="headers" rows={2} placeholder="name=value, one to a line" />
      </Field>
    </FormDialog>
  );
}
