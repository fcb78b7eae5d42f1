import type { BrokerTraffic, Folder } from "../api";
import { bytes, bytesPerSecond, count, NONE, perSecond, plural, some, sum } from "../core/format";
import type { Counter, Traffic } from "../core/history";
import { usePoll } from "../core/poll";
import { link } from "../core/route";
import { type BrokerSurvey, inTrouble, type Survey, type TopicSurvey } from "../core/survey";
import { Text, visible } from "../core/text";
import { Chart, type Line, MOST_LINES } from "../ui/chart";
import { Badge, Card, Clipped, Heading, Meter, NameLink, Notice, Stat, Stats } from "../ui/parts";
import { Health } from "../ui/status";
import { type Column, Table } from "../ui/table";

const NEARLY_FULL = 0.9;

type Rates = Map<number, BrokerTraffic>;

const total = (label: string, counter: Counter): Line<Rates> => ({
  label,
  value: (rates) => (rates.size ? sum([...rates.values()].map((rate) => rate[counter])) : null),
});

/** The fullest folder, since that is the one that will stop the broker. */
function Disk({ folders }: { folders: Folder[] }) {
  if (folders.some((folder) => folder.failed)) return <Badge tone="bad">Folder failed</Badge>;
  const used = (folder: Folder) => 1 - folder.free_bytes / folder.total_bytes;
  const [fullest] = folders.filter((folder) => folder.total_bytes > 0).sort((a, b) => used(b) - used(a));
  if (!fullest) return <>{NONE}</>;
  return (
    <span title={visible(`${fullest.path}: ${bytes(fullest.total_bytes)} in all`)}>
      {bytes(fullest.free_bytes)} <Meter share={used(fullest)} tone={used(fullest) > NEARLY_FULL && "bad"} />
    </span>
  );
}

function BrokerState({ broker }: { broker: BrokerSurvey }) {
  if (!broker.live) return <Badge tone="bad">Down</Badge>;
  return broker.behind ? <Badge tone="warn">Behind</Badge> : <Badge tone="good">Up</Badge>;
}

function brokerColumns(rates: Rates | undefined, folders: Folder[]): Column<BrokerSurvey>[] {
  const figure = (
    title: string,
    width: number,
    of: (b: BrokerSurvey) => number | undefined,
    format: (n: number) => string,
  ) => ({
    title,
    width,
    numeric: true,
    sort: of,
    cell: (broker: BrokerSurvey) => {
      const value = of(broker);
      return value === undefined || value < 0 ? NONE : format(value);
    },
  });
  const address = ({ live }: BrokerSurvey) => (live ? `${live.host}:${live.port}` : NONE);
  return [
    {
      title: "Broker",
      width: 130,
      sort: (b) => b.id,
      cell: (b) => (
        <>
          <b class="id">{b.id}</b> <BrokerState broker={b} />
        </>
      ),
    },
    {
      title: "Address",
      cell: (b) => (
        <>
          <Clipped text={address(b)} />{" "}
          <span class="muted aside">
            <Clipped text={b.live?.rack ?? ""} />
          </span>
        </>
      ),
    },
    figure("Leaders", 80, (b) => b.leaders, count),
    figure("Replicas", 84, (b) => b.replicas, count),
    figure("In", 104, (b) => rates?.get(b.id)?.bytes_in, bytesPerSecond),
    figure("Out", 104, (b) => rates?.get(b.id)?.bytes_out, bytesPerSecond),
    figure("Requests", 88, (b) => rates?.get(b.id)?.requests, perSecond),
    figure("Connections", 104, (b) => rates?.get(b.id)?.connections, count),
    {
      title: "Disk free",
      width: 156,
      numeric: true,
      cell: (b) => <Disk folders={folders.filter((folder) => folder.broker === b.id)} />,
    },
  ];
}

const TROUBLE: Column<TopicSurvey>[] = [
  { title: "Topic", cell: (topic) => <NameLink page="topic" name={topic.name} tab="partitions" /> },
  { title: "Partitions", width: 220, cell: (topic) => <Health topic={topic} /> },
  { title: "Cause", width: 120, cell: ({ name }) => <a href={link("topic", { name, tab: "explain" })}>Explain</a> },
];

export function Overview({ cluster, traffic }: { cluster: Survey; traffic: Traffic }) {
  const storage = usePoll("storage", {}, 15_000).data;
  const { brokers, topics } = cluster;
  const down = brokers.filter((broker) => !broker.live).map((broker) => broker.id);
  const offline = sum(topics.map((topic) => topic.offline));
  const degraded = sum(topics.map((topic) => topic.degraded));
  const failed = storage?.folders.some((folder) => folder.failed);
  const troubled = inTrouble(topics);
  const each = brokers.map(({ id }): Line<Rates> => ({ label: `Broker ${id}`, value: (r) => r.get(id)?.records_in }));
  const verdict = offline ? (
    <Badge tone="bad">{plural(offline, "partition")} offline</Badge>
  ) : degraded || down.length || failed ? (
    <Badge tone="warn">Degraded</Badge>
  ) : (
    <Badge tone="good">Healthy</Badge>
  );
  return (
    <>
      <Heading title="Overview" beside={verdict}>
        <span class="muted">
          Cluster{" "}
          <code>
            <Text of={cluster.id} />
          </code>
        </span>
      </Heading>
      {down.length > 0 && (
        <Notice tone="bad">
          {down.length > 1 ? `Brokers ${some(down)} are down.` : `Broker ${some(down)} is down.`}{" "}
          <a href={link("map", { troubled: 1, internal: 1 })}>See the partitions that this touches</a>
        </Notice>
      )}
      <Stats>
        <Stat label="Brokers up" tone={down.length > 0 && "bad"}>
          {brokers.length - down.length} <small>of {brokers.length}</small>
        </Stat>
        <Stat label="Topics">{count(topics.length)}</Stat>
        <Stat label="Partitions">{count(sum(topics.map((topic) => topic.partitions.length)))}</Stat>
        <Stat label="Under-replicated" tone={degraded > 0 && "warn"}>
          {count(degraded)}
        </Stat>
        <Stat label="Offline" tone={offline > 0 && "bad"}>
          {count(offline)}
        </Stat>
        <Stat label="On disk">{storage ? bytes(sum(storage.topics.map(([, size]) => size))) : NONE}</Stat>
      </Stats>
      <div class="pair">
        <Chart
          title="Throughput"
          {...traffic}
          lines={[total("In", "bytes_in"), total("Out", "bytes_out")]}
          format={bytesPerSecond}
          binary
        />
        <Chart
          title="Records in"
          {...traffic}
          lines={each.length > MOST_LINES ? [total("All brokers", "records_in")] : each}
          format={perSecond}
        />
      </div>
      <Card title="Brokers">
        <Table
          label="Brokers"
          rows={brokers}
          id={(broker) => broker.id}
          columns={brokerColumns(traffic.samples.at(-1)?.value, storage?.folders ?? [])}
        />
      </Card>
      {troubled.length > 0 && (
        <Card title="Needs attention">
          <Table label="Topics in trouble" rows={troubled} id={(topic) => topic.name} columns={TROUBLE} />
        </Card>
      )}
    </>
  );
}
