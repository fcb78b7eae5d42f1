import type { Group, GroupSummary } from "../api";
import { count, NONE, plural } from "../core/format";
import { MOST_DESCRIBED, totalLag, useDescribed } from "../core/lag";
import { usePoll } from "../core/poll";
import type { Query } from "../core/route";
import { matching } from "../core/text";
import { Card, Clipped, Empty, FilterBox, Heading, Loaded, Loading, Meter, NameLink } from "../ui/parts";
import { GroupState } from "../ui/status";
import { type Column, Table } from "../ui/table";

interface Row extends GroupSummary {
  group?: Group | null;
  lag: number | null;
}

function columns(worst: number): Column<Row>[] {
  const lag = (row: Row) =>
    row.lag === null ? (
      NONE
    ) : (
      <>
        {count(row.lag)} <Meter share={row.lag / worst} tone="warn" />
      </>
    );
  const topics = ({ group }: Row) => <Clipped text={group?.topics.map((topic) => topic.name).join(", ") ?? NONE} />;
  return [
    { title: "Name", sort: (r) => r.name, cell: (r) => <NameLink page="group" name={r.name} /> },
    { title: "State", width: 190, sort: (r) => r.state, cell: (r) => <GroupState state={r.state} /> },
    { title: "Topics", cell: topics },
    { title: "Protocol", width: 110, sort: (r) => r.protocol, cell: (r) => r.protocol },
    {
      title: "Members",
      width: 100,
      numeric: true,
      sort: (r) => r.group?.members.length,
      cell: (r) => r.group?.members.length ?? NONE,
    },
    { title: "Lag", width: 200, numeric: true, sort: (r) => r.lag, cell: lag },
  ];
}

/** With a topic, only the groups that read it, and their lag there. */
function List({ groups, query, topic }: { groups: GroupSummary[]; query: Query; topic?: string }) {
  const wanted = matching(groups, query.q, (group) => group.name);
  const described = useDescribed(wanted);
  const rows = wanted.flatMap((summary): Row[] => {
    const group = described.get(summary.name);
    const read = group?.topics.filter(({ name }) => topic === undefined || name === topic) ?? [];
    if (topic !== undefined && read.length === 0) return [];
    return [{ ...summary, group, lag: totalLag(read.flatMap(({ positions }) => positions)) }];
  });
  const empty = wanted.slice(0, MOST_DESCRIBED).some(({ name }) => !described.has(name)) ? (
    <Loading />
  ) : query.q ? (
    <Empty icon="search" title="No group matches" />
  ) : (
    <Empty title={topic ? "No group reads this topic" : "No groups yet"}>
      A group appears once a consumer joins it or commits.
    </Empty>
  );
  const worst = rows.reduce((most, row) => Math.max(most, row.lag ?? 0), 0);
  return (
    <>
      <div class="toolbar">
        <FilterBox label="Filter groups" query={query} />
        <span class="muted last">{plural(rows.length, "group")}</span>
      </div>
      <Table label="Groups" rows={rows} id={(row) => row.name} columns={columns(worst)} empty={empty} />
      {wanted.length > MOST_DESCRIBED && (
        <footer>Only the first {MOST_DESCRIBED} groups are looked into. Filter by name to reach the others.</footer>
      )}
    </>
  );
}

export function Readers({ query, topic }: { query: Query; topic?: string }) {
  const polled = usePoll("groups", {}, 4000);
  return (
    <Card>
      <Loaded from={polled}>{({ groups }) => <List groups={groups} query={query} topic={topic} />}</Loaded>
    </Card>
  );
}

export const Groups = ({ query }: { query: Query }) => (
  <>
    <Heading title="Groups" />
    <Readers query={query} />
  </>
);
