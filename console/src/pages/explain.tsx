import { useState } from "preact/hooks";
import { usePoll } from "../core/poll";
import { go, link, type Query } from "../core/route";
import { inTrouble, type Survey } from "../core/survey";
import { matching, Text, visible } from "../core/text";
import { Findings } from "../ui/findings";
import { fieldsOf } from "../ui/form";
import { Card, Empty, Heading } from "../ui/parts";
import { Health } from "../ui/status";
import { Table } from "../ui/table";

const MOST_SUGGESTIONS = 30;

function Question({ cluster, query }: { cluster: Survey; query: Query }) {
  const groups = usePoll("groups", {}, 0).data?.groups ?? [];
  const [kind, setKind] = useState(query.kind ?? "topic");
  const [name, setName] = useState(query.name ?? "");
  const names = (kind === "group" ? groups : cluster.topics).map((one) => one.name);
  const digits = { class: "short", inputMode: "numeric", pattern: "\\d+", title: "A whole number" } as const;
  return (
    <form
      class="toolbar"
      autocomplete="off"
      onSubmit={(event) => {
        const field = fieldsOf(event);
        go(link("explain", { kind, name, partition: field("partition"), offset: field("offset") }));
      }}
    >
      <select aria-label="Kind" value={kind} onChange={(event) => setKind(event.currentTarget.value)}>
        <option value="topic">Topic</option>
        <option value="group">Group</option>
      </select>
      <input
        class="wide"
        list="names"
        required
        aria-label="Name"
        placeholder="Name"
        value={name}
        onInput={(event) => setName(event.currentTarget.value)}
      />
      <datalist id="names">
        {matching(names, name, String)
          .slice(0, MOST_SUGGESTIONS)
          .map((one) => (
            <option value={one}>{visible(one)}</option>
          ))}
      </datalist>
      {kind === "topic" && (
        <>
          <input
            name="partition"
            {...digits}
            aria-label="Partition"
            placeholder="Any partition"
            defaultValue={query.partition}
          />
          <input name="offset" {...digits} aria-label="Offset" placeholder="Any offset" defaultValue={query.offset} />
        </>
      )}
      <button class="primary">Explain</button>
    </form>
  );
}

function Suggestions({ cluster }: { cluster: Survey }) {
  const troubled = inTrouble(cluster.topics);
  if (troubled.length === 0) {
    return (
      <Empty icon="explain" title="Ask about a topic or a group">
        Learn why a group lags or keeps rebalancing, why a partition is offline, or where the record at an offset went,
        and what to do about it.
      </Empty>
    );
  }
  return (
    <Card title="Topics in trouble">
      <Table
        label="Topics in trouble"
        rows={troubled}
        id={(topic) => topic.name}
        columns={[
          {
            title: "Topic",
            cell: ({ name }) => (
              <a href={link("explain", { name })}>
                <Text of={name} />
              </a>
            ),
          },
          { title: "Partitions", width: 220, cell: (topic) => <Health topic={topic} /> },
        ]}
      />
    </Card>
  );
}

export function Explain({ cluster, query }: { cluster: Survey; query: Query }) {
  const { kind, name, partition, offset } = query;
  return (
    <>
      <Heading title="Explain" />
      <Card>
        <Question key={JSON.stringify(query)} cluster={cluster} query={query} />
      </Card>
      {!name ? (
        <Suggestions cluster={cluster} />
      ) : kind === "group" ? (
        <Findings kind="group" name={name} />
      ) : (
        <Findings kind="topic" name={name} partition={partition ? Number(partition) : undefined} offset={offset} />
      )}
    </>
  );
}
