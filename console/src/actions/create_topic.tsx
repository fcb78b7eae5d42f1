import { optionalNumber, pairs } from "../core/format";
import { post } from "../core/http";
import { go, link } from "../core/route";
import { Field, type Fields, FormDialog } from "../ui/form";

export function CreateTopic({ onCreated, onClose }: { onCreated: () => void; onClose: () => void }) {
  const create = async (field: Fields) => {
    const name = field("name").trim();
    const chosen = ["cleanup.policy", "retention.ms"].filter(field).map((key) => [key, field(key)] as const);
    await post("create-topic", {
      name,
      partitions: optionalNumber(field("partitions"), "The number of partitions"),
      replicas: optionalNumber(field("replicas"), "The number of replicas"),
      configs: Object.fromEntries([...chosen, ...pairs(field("configs"), "config")]),
    });
    onCreated();
    go(link("topic", { name }));
  };
  return (
    <FormDialog title="Create a topic" verb="Create" action={create} onClose={onClose}>
      <Field label="Name">
        <input name="name" required />
      </Field>
      <div class="row">
        <Field label="Partitions">
          <input name="partitions" inputMode="numeric" placeholder="Broker's default" />
        </Field>
        <Field label="Replicas">
          <input name="replicas" inputMode="numeric" placeholder="Broker's default" />
        </Field>
      </div>
      <div class="row">
        <Field label="Cleanup">
          <select name="cleanup.policy">
            <option value="">Broker's default</option>
            <option value="delete">Delete old records</option>
            <option value="compact">Keep the newest of each key</option>
            <option value="compact,delete">Both</option>
          </select>
        </Field>
        <Field label="Retention">
          <select name="retention.ms">
            <option value="">Broker's default</option>
            <option value="3600000">1 hour</option>
            <option value="86400000">1 day</option>
            <option value="604800000">7 days</option>
            <option value="2592000000">30 days</option>
            <option value="-1">For ever</option>
          </select>
        </Field>
      </div>
      <Field label="Other configs">
        <textarea name="configs" rows={3} placeholder="name=value, one to a line" />
      </Field>
    </FormDialog>
  );
}
