import { useState } from "preact/hooks";
import { CreateTopic } from "../actions/create_topic";
import { bytes, count, NONE, plural } from "../core/format";
import { usePoll } from "../core/poll";
import type { Query } from "../core/route";
import type { Survey, TopicSurvey } from "../core/survey";
import { matching } from "../core/text";
import { Icon } from "../ui/icons";
import { Card, Empty, FilterBox, Heading, Meter, NameLink, Switch } from "../ui/parts";
import { Health } from "../ui/status";
import { type Column, Table } from "../ui/table";

function columns(sizes: Map<string, number>): Column<TopicSurvey>[] {
  const largest = [...sizes.values()].reduce((a, b) => Math.max(a, b), 0);
  const size = ({ name }: TopicSurvey) => {
    const known = sizes.get(name);
    return known === undefined ? (
      NONE
    ) : (
      <>
        {bytes(known)} <Meter share={known / largest} />
      </>
    );
  };
  return [
    { title: "Name", sort: (t) => t.name, cell: (t) => <NameLink page="topic" name={t.name} /> },
    { title: "State", width: 200, sort: (t) => -(t.offline * 1e9 + t.degraded), cell: (t) => <Health topic={t} /> },
    {
      title: "Partitions",
      width: 120,
      numeric: true,
      sort: (t) => t.partitions.length,
      cell: (t) => count(t.partitions.length),
    },
    { title: "Replicas", width: 120, numeric: true, sort: (t) => t.replicas, cell: (t) => t.replicas },
    { title: "On disk", width: 210, numeric: true, sort: (t) => sizes.get(t.name), cell: size },
  ];
}

export function Topics({ cluster, query, onCreated }: { cluster: Survey; query: Query; onCreated: () => void }) {
  const storage = usePoll("storage", {}, 15_000).data;
  const [creating, setCreating] = useState(false);
  const rows = matching(cluster.topics, query.q, (topic) => topic.name).filter((t) => query.internal ?? !t.internal);
  const empty = query.q ? (
    <Empty icon="search" title="No topic matches" />
  ) : (
    <Empty title="No topics yet">Create one here, or from any Kafka client. Those that ACLs hide are not listed.</Empty>
  );
  return (
    <>
      <Heading title="Topics">
        <button class="primary" onClick={() => setCreating(true)}>
          <Icon name="plus" /> Create topic
        </button>
      </Heading>
      <Card>
        <div class="toolbar">
          <FilterBox label="Filter topics" query={query} />
          <Switch label="Internal topics" name="internal" query={query} />
          <span class="muted last">{plural(rows.length, "topic")}</span>
        </div>
        <Table
          label="Topics"
          rows={rows}
          id={(topic) => topic.name}
          columns={columns(new Map(storage?.topics))}
          empty={empty}
        />
      </Card>
      {creating && <CreateTopic onCreated={onCreated} onClose={() => setCreating(false)} />}
    </>
  );
}
