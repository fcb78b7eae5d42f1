import { useMemo, useState } from "preact/hooks";
import { Produce } from "../actions/produce";
import type { Config, Extent, Placement, Topic } from "../api";
import { bytes, count, duration, NONE, perSecond, plural, sum } from "../core/format";
import { type Sample, useHistory } from "../core/history";
import { usePoll } from "../core/poll";
import { go, link, type Query, recordLink } from "../core/route";
import { isDegraded, isOffline, surveyTopic } from "../core/survey";
import { matching } from "../core/text";
import { Findings } from "../ui/findings";
import { Icon } from "../ui/icons";
import { Badge, Card, Clipped, Empty, FilterBox, Heading, Loaded, Meter, Stat, Stats, Switch, Tabs } from "../ui/parts";
import { Health, Replicas, RoleLegend } from "../ui/status";
import { type Column, Table } from "../ui/table";
import { Readers } from "./groups";
import { Records } from "./records";

interface Partition {
  id: number;
  placement: Placement;
  extent: Extent | null;
}

const span = (extent: Extent | null) => extent && Number(BigInt(extent[1]) - BigInt(extent[0]));

function PartitionState({ placement }: Partition) {
  if (isOffline(placement)) return <Badge tone="bad">Offline</Badge>;
  return isDegraded(placement) ? <Badge tone="warn">Under-replicated</Badge> : <Badge tone="good">In sync</Badge>;
}

function partitionColumns(name: string, longest: number): Column<Partition>[] {
  const length = ({ extent }: Partition) => {
    const n = span(extent);
    return n === null ? (
      NONE
    ) : (
      <>
        {count(n)} <Meter share={n / longest} />
      </>
    );
  };
  return [
    {
      title: "Partition",
      width: 100,
      sort: (p) => p.id,
      cell: (p) => <a href={link("topic", { name, partition: p.id })}>{p.id}</a>,
    },
    {
      title: "State",
      width: 170,
      sort: (p) => -Number(isDegraded(p.placement)) - 2 * Number(isOffline(p.placement)),
      cell: PartitionState,
    },
    {
      title: "Leader",
      width: 90,
      sort: (p) => p.placement[0],
      cell: (p) => (isOffline(p.placement) ? NONE : p.placement[0]),
    },
    { title: "Replicas", cell: (p) => <Replicas placement={p.placement} /> },
    { title: "Start offset", numeric: true, cell: (p) => p.extent?.[0] ?? NONE },
    { title: "End offset", numeric: true, cell: (p) => p.extent?.[1] ?? NONE },
    { title: "Length", width: 210, numeric: true, sort: (p) => span(p.extent), cell: length },
  ];
}

function Partitions({ topic, query }: { topic: Topic; query: Query }) {
  const all = topic.partitions.map((placement, id) => ({ id, placement, extent: topic.extents[id] ?? null }));
  const longest = topic.extents.reduce((most, extent) => Math.max(most, span(extent) ?? 0), 0);
  const rows = all
    .filter(({ id }) => !query.q || String(id) === query.q.trim())
    .filter(({ placement }) => !query.troubled || isOffline(placement) || isDegraded(placement));
  return (
    <Card>
      <div class="toolbar">
        <FilterBox label="Partition number" query={query} />
        <Switch label="Only those in trouble" name="troubled" query={query} />
        <div class="last">
          <RoleLegend />
        </div>
      </div>
      <Table
        label="Partitions"
        rows={rows}
        id={(row) => row.id}
        columns={partitionColumns(topic.name, longest)}
        empty={<Empty icon="search" title="No partition matches" />}
      />
    </Card>
  );
}

/** A count of milliseconds or bytes, as one would say it. */
function meaning({ name, value }: Config): string {
  if (value === "9223372036854775807" || (value === "-1" && name.startsWith("retention."))) return "no limit";
  const format = name.endsWith(".ms") ? duration : name.endsWith(".bytes") ? bytes : null;
  if (!format || !value || !/^\d+$/.test(value)) return "";
  return Number(value) >= 1000 ? format(Number(value)) : "";
}

const CONFIGS: Column<Config>[] = [
  {
    title: "Name",
    sort: (c) => c.name,
    cell: (c) => (
      <code>
        <Clipped text={c.name} />
      </code>
    ),
  },
  {
    title: "Value",
    cell: (c) => (
      <>
        <code>
          <Clipped text={c.value ?? NONE} />
        </code>{" "}
        <span class="muted aside">{meaning(c)}</span>
      </>
    ),
  },
  {
    title: "Source",
    width: 170,
    cell: (c) => (c.overridden ? <span class="badge accent">Set on topic</span> : <span class="muted">Inherited</span>),
  },
];

function Configs({ topic, query }: { topic: string; query: Query }) {
  const polled = usePoll("configs", { topic }, 10_000);
  const rows = (configs: Config[]) =>
    matching(configs, query.q, (config) => config.name).toSorted((a, b) => Number(b.overridden) - Number(a.overridden));
  return (
    <Card>
      <div class="toolbar">
        <FilterBox label="Filter configs" query={query} />
      </div>
      <Loaded from={polled}>
        {({ configs }) => (
          <Table
            label="Configs"
            rows={rows(configs)}
            id={(config) => config.name}
            columns={CONFIGS}
            empty={<Empty icon="search" title="No config matches" />}
          />
        )}
      </Loaded>
    </Card>
  );
}

// Null unless every leader answered, since a sum of fewer would look like a fall.
const written = ({ extents }: Topic) =>
  extents.reduce<bigint | null>((total, extent) => (total === null || !extent ? null : total + BigInt(extent[1])), 0n);

function writeRate(samples: Sample<bigint | null>[]): string {
  const [then, now] = [samples.at(-3) ?? samples.at(-2), samples.at(-1)];
  if (then?.value == null || now?.value == null || now.value < then.value) return NONE;
  return perSecond((1000 * Number(now.value - then.value)) / (now.time - then.time));
}

export function TopicPage({ name, query }: { name: string; query: Query }) {
  const polled = usePoll("topic", { name }, 2000);
  const samples = useHistory(polled, written);
  const size = usePoll("storage", {}, 15_000).data?.topics.find(([topic]) => topic === name)?.[1];
  const surveyed = useMemo(() => polled.data && surveyTopic(polled.data), [polled.data]);
  const [producing, setProducing] = useState(false);
  const tab = query.tab ?? "records";
  const onProduced = (partition: number, offset: string) => {
    setProducing(false);
    polled.refresh();
    if (!query.live) go(recordLink(name, partition, offset));
  };
  return (
    <>
      <Heading title={name} under={["topics", "Topics"]} beside={surveyed && <Health topic={surveyed} />}>
        {surveyed && !surveyed.internal && (
          <button class="primary" onClick={() => setProducing(true)}>
            <Icon name="plus" /> Produce record
          </button>
        )}
      </Heading>
      <Loaded from={polled}>
        {(topic) => (
          <>
            <Stats>
              <Stat label="Partitions">
                {count(topic.partitions.length)} <small>× {plural(surveyed?.replicas ?? 0, "replica")}</small>
              </Stat>
              <Stat label="Offsets kept">{count(sum(topic.extents.map((extent) => span(extent) ?? 0)))}</Stat>
              <Stat label="Write rate">{writeRate(samples)}</Stat>
              <Stat label="On disk">{size === undefined ? NONE : bytes(size)}</Stat>
            </Stats>
            <Tabs
              page="topic"
              name={name}
              open={tab}
              tabs={[
                ["records", "Records"],
                ["partitions", "Partitions"],
                ["configs", "Configs"],
                ["groups", "Groups"],
                ["explain", "Explain"],
              ]}
            />
            {tab === "records" && <Records topic={name} query={query} />}
            {tab === "partitions" && <Partitions topic={topic} query={query} />}
            {tab === "configs" && <Configs topic={name} query={query} />}
            {tab === "groups" && <Readers topic={name} query={query} />}
            {tab === "explain" && <Findings kind="topic" name={name} />}
          </>
        )}
      </Loaded>
      {producing && <Produce topic={name} onProduced={onProduced} onClose={() => setProducing(false)} />}
    </>
  );
}
