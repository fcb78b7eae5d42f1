import { useMemo, useState } from "preact/hooks";
import { ResetGroup } from "../actions/reset_group";
import type { Group, Member, Position, Rebalance } from "../api";
import { compact, count, duration, NONE, perSecond, plural, some } from "../core/format";
import { type Sample, useHistory } from "../core/history";
import { lagOf, positionsOf, totalLag } from "../core/lag";
import { usePoll } from "../core/poll";
import { type Query, recordLink } from "../core/route";
import { Text } from "../core/text";
import { Chart, type Line, MOST_LINES } from "../ui/chart";
import { Findings } from "../ui/findings";
import { Icon } from "../ui/icons";
import {
  Badge,
  Card,
  Clipped,
  Empty,
  Heading,
  Loaded,
  Meter,
  NameLink,
  Notice,
  Stat,
  Stats,
  Tabs,
  type Tone,
} from "../ui/parts";
import { GroupState } from "../ui/status";
import { type Column, Table } from "../ui/table";

// Consumers commit every few seconds, so a rate over less would swing between zero and a peak.
const SAMPLES_IN_A_RATE = 5;

function measure(group: Group) {
  const known = positionsOf(group).filter((position) => lagOf(position) !== null);
  const add = (place: 1 | 2) => known.reduce((total, position) => total + BigInt(position[place] ?? 0), 0n);
  const lags = new Map(group.topics.slice(0, MOST_LINES).map(({ name, positions }) => [name, totalLag(positions)]));
  return { lags, lag: totalLag(known), partitions: known.length, committed: add(1), written: add(2) };
}
type Measure = ReturnType<typeof measure>;

function rates(samples: Sample<Measure>[]) {
  return samples.slice(1).map(({ time, value: now }, i) => {
    const { time: since, value: then } = samples[Math.max(0, i + 1 - SAMPLES_IN_A_RATE)] ?? { time, value: now };
    const rate = (of: "committed" | "written") =>
      now.partitions === then.partitions && now[of] >= then[of]
        ? (1000 * Number(now[of] - then[of])) / (time - since)
        : null;
    return { time, value: { written: rate("written"), committed: rate("committed") } };
  });
}

function Charts({ group, samples }: { group: Group; samples: Sample<Measure>[] }) {
  const paces = useMemo(() => rates(samples), [samples]);
  const each = group.topics.map(({ name }): Line<Measure> => ({ label: name, value: ({ lags }) => lags.get(name) }));
  const all: Line<Measure> = { label: "All topics", value: ({ lag }) => lag };
  return (
    <div class="pair">
      <Chart
        title="Lag"
        samples={samples}
        lines={each.length > 0 && each.length <= MOST_LINES ? each : [all]}
        format={compact}
      />
      <Chart
        title="Pace"
        samples={paces}
        lines={[
          { label: "Written", value: (pace) => pace.written },
          { label: "Committed", value: (pace) => pace.committed },
        ]}
        format={perSecond}
      />
    </div>
  );
}

function Positions({ group }: { group: Group }) {
  const rows = group.topics.flatMap(({ name, positions }) => positions.map((at) => ({ name, at, lag: lagOf(at) })));
  const worst = rows.reduce((most, row) => Math.max(most, row.lag ?? 0), 0);
  const committed = (name: string, [partition, offset]: Position) =>
    offset === null ? (
      NONE
    ) : (
      <a href={recordLink(name, partition, offset)} title="The next record for this group">
        {offset}
      </a>
    );
  const columns: Column<(typeof rows)[0]>[] = [
    { title: "Topic", sort: (r) => r.name, cell: (r) => <NameLink page="topic" name={r.name} /> },
    { title: "Partition", width: 100, sort: (r) => r.at[0], cell: (r) => r.at[0] },
    {
      title: "Client",
      sort: (r) => r.at[3],
      cell: (r) => <Clipped text={group.members[r.at[3]]?.client_id ?? NONE} />,
    },
    { title: "Committed", numeric: true, cell: (r) => committed(r.name, r.at) },
    { title: "End offset", numeric: true, cell: (r) => r.at[2] ?? NONE },
    {
      title: "Lag",
      width: 200,
      numeric: true,
      sort: (r) => r.lag,
      cell: ({ lag }) =>
        lag === null ? (
          NONE
        ) : (
          <>
            {count(lag)} <Meter share={lag / worst} tone="warn" />
          </>
        ),
    },
  ];
  return (
    <Table
      label="Positions"
      rows={rows}
      id={(r) => `${r.name} ${r.at[0]}`}
      columns={columns}
      empty={<Empty title="Nothing is assigned or committed" />}
    />
  );
}

function Members({ group }: { group: Group }) {
  const rows = group.members.map((member) => ({ ...member, positions: [] as Position[] }));
  for (const position of positionsOf(group)) rows[position[3]]?.positions.push(position);
  const text = (title: string, of: (member: Member) => string, width?: number) => ({
    title,
    width,
    sort: of,
    cell: (member: Member) => <Clipped text={of(member)} />,
  });
  const columns: Column<(typeof rows)[0]>[] = [
    text("Client", (member) => member.client_id, 200),
    text("Member id", (member) => member.id),
    text("Instance id", (member) => member.instance_id ?? NONE, 150),
    text("Host", (member) => member.host.replace(/^\//, ""), 150),
    {
      title: "Partitions",
      width: 110,
      numeric: true,
      sort: (r) => r.positions.length,
      cell: (r) => count(r.positions.length),
    },
    {
      title: "Lag",
      width: 130,
      numeric: true,
      sort: (r) => totalLag(r.positions),
      cell: (r) => totalLag(r.positions)?.toLocaleString("en") ?? NONE,
    },
  ];
  return (
    <Table
      label="Members"
      rows={rows}
      id={(member) => member.id}
      columns={columns}
      empty={<Empty title="No members">No consumer is in this group now.</Empty>}
    />
  );
}

const KINDS: Record<Rebalance["kind"], [Tone, string]> = {
  joined: ["good", "Joined"],
  left: ["plain", "Left"],
  silent: ["bad", "Went silent"],
  slow: ["bad", "Too slow"],
  asked: ["plain", "Asked"],
  other: ["plain", "Other"],
};

function Rebalances({ group }: { group: Group }) {
  const all = [...group.rebalances, ...(group.running ? [group.running] : [])].reverse();
  if (all.length === 0) {
    return <Empty title="No rebalances">The coordinator remembers only those since it took the group over.</Empty>;
  }
  return (
    <ol class="timeline" aria-label="Rebalances">
      {all.map((one) => (
        <li>
          <span class="muted">{duration(one.age_ms)} ago</span>
          <span>
            <Badge tone={KINDS[one.kind][0]}>{KINDS[one.kind][1]}</Badge>
          </span>
          <div>
            {one.member_id && (
              <code>
                <Text of={one.member_id} />{" "}
              </code>
            )}
            <Text of={one.event} />
            <div class="muted">
              {one === group.running ? "Still going on." : `Took ${duration(one.took_ms)}.`}
              {one.held_by && (
                <>
                  {" "}
                  Waited {duration(one.held_for_ms)} for <Text of={one.held_by} />.
                </>
              )}
            </div>
          </div>
        </li>
      ))}
    </ol>
  );
}

export function GroupPage({ name, query }: { name: string; query: Query }) {
  const polled = usePoll("group", { name }, 2000);
  const samples = useHistory(polled, measure);
  const [resetting, setResetting] = useState(false);
  const [moved, setMoved] = useState<number>();
  const tab = query.tab ?? "positions";
  const onReset = (partitions: number) => {
    setResetting(false);
    setMoved(partitions);
    polled.refresh();
  };
  return (
    <>
      <Heading
        title={name}
        under={["groups", "Groups"]}
        beside={polled.data && <GroupState state={polled.data.state} />}
      >
        {polled.data && (
          <button onClick={() => setResetting(true)}>
            <Icon name="rewind" /> Reset offsets
          </button>
        )}
      </Heading>
      {moved !== undefined && <Notice tone="good">Reset {plural(moved, "partition")}.</Notice>}
      <Loaded from={polled}>
        {(group) => (
          <>
            {group.running && (
              <Notice tone="warn">
                A rebalance has been going on for {duration(group.running.age_ms)}.
                {group.awaited.length > 0 && (
                  <>
                    {" "}
                    It waits for <Text of={some(group.awaited, 3)} />.
                  </>
                )}
              </Notice>
            )}
            <Stats>
              <Stat label="Lag">{totalLag(positionsOf(group))?.toLocaleString("en") ?? NONE}</Stat>
              <Stat label="Members">{count(group.members.length)}</Stat>
              <Stat label="Protocol">
                {group.protocol}{" "}
                <small>
                  <Text of={group.assignor} />
                </small>
              </Stat>
              <Stat label="Coordinator">Broker {group.coordinator}</Stat>
            </Stats>
            <Charts group={group} samples={samples} />
            <Tabs
              page="group"
              name={name}
              open={tab}
              tabs={[
                ["positions", "Partitions", positionsOf(group).length],
                ["members", "Members", group.members.length],
                ["rebalances", "Rebalances", group.rebalances.length],
                ["explain", "Explain"],
              ]}
            />
            {tab === "positions" && (
              <Card>
                <Positions group={group} />
              </Card>
            )}
            {tab === "members" && (
              <Card>
                <Members group={group} />
              </Card>
            )}
            {tab === "rebalances" && (
              <Card>
                <Rebalances group={group} />
              </Card>
            )}
            {tab === "explain" && <Findings kind="group" name={name} />}
            {resetting && <ResetGroup group={group} onReset={onReset} onClose={() => setResetting(false)} />}
          </>
        )}
      </Loaded>
    </>
  );
}
