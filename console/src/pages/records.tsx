import { useState } from "preact/hooks";
import type { StoredRecord } from "../api";
import { type Browsed, useBrowse } from "../core/browse";
import { bytes, count, dateTime, plural, some } from "../core/format";
import { amend, go, link, type Query } from "../core/route";
import { fieldsOf } from "../ui/form";
import { Icon } from "../ui/icons";
import { Card, Empty, Failed, Loading, Notice, Refusal } from "../ui/parts";
import { type Column, Table } from "../ui/table";
import { Preview, RecordDetail } from "./record";

const idOf = (record: StoredRecord) => `${record.partition}:${record.offset}`;

function Seek({ topic, query, onRead }: { topic: string; query: Query; onRead: () => void }) {
  const [from, setFrom] = useState(query.from ?? "newest");
  const [now] = useState(Date.now);
  const given = from === query.from ? query.at : undefined;
  const live = Boolean(query.live);
  const toggleLive = () => amend({ live: live ? null : 1, from: null, at: null });
  return (
    <form
      class="toolbar"
      autocomplete="off"
      onSubmit={(event) => {
        const field = fieldsOf(event);
        const at = from === "time" ? new Date(field("at")).getTime() : field("at").trim();
        const start = from === "newest" ? { live: query.live } : { from, at };
        const address = link("topic", {
          name: topic,
          q: field("q"),
          partition: field("partition").trim(),
          committed: field("committed"),
          ...start,
        });
        if (address === location.hash) onRead();
        else go(address);
      }}
    >
      <label class="search">
        <Icon name="search" />
        <input
          type="search"
          name="q"
          aria-label="Search records"
          placeholder="Search keys, values and headers"
          defaultValue={query.q}
        />
      </label>
      <input
        name="partition"
        class="short"
        inputMode="numeric"
        aria-label="Partition"
        placeholder="All partitions"
        defaultValue={query.partition}
      />
      <select aria-label="Start from" value={from} onChange={(event) => setFrom(event.currentTarget.value)}>
        <option value="newest">Newest first</option>
        <option value="oldest">Oldest first</option>
        <option value="offset">From offset</option>
        <option value="time">From time</option>
      </select>
      {from === "offset" && (
        <input
          name="at"
          class="short"
          required
          inputMode="numeric"
          aria-label="Offset"
          placeholder="Offset"
          defaultValue={given}
        />
      )}
      {from === "time" && (
        <input
          name="at"
          type="datetime-local"
          step={1}
          required
          aria-label="Time"
          defaultValue={dateTime(Number(given ?? now)).slice(0, 19)}
        />
      )}
      <label class="check" title="Leave out aborted records and open transactions">
        <input type="checkbox" name="committed" value="1" defaultChecked={Boolean(query.committed)} /> Committed only
      </label>
      <button>Read</button>
      <button type="button" class="live last" aria-pressed={live} onClick={toggleLive}>
        Live tail
      </button>
    </form>
  );
}

function columns(search: string, narrow: boolean): Column<StoredRecord>[] {
  const size = ({ key, value }: StoredRecord) => bytes((key?.size ?? 0) + (value?.size ?? 0));
  const all: Column<StoredRecord>[] = [
    { title: "Time", width: 216, cell: (r) => <span class="muted">{dateTime(r.timestamp)}</span> },
    { title: "Partition", width: 84, numeric: true, cell: (r) => r.partition },
    // The row takes the click. The button is there for the keyboard.
    {
      title: "Offset",
      width: 120,
      numeric: true,
      cell: (r) => (
        <button class="link" title={r.offset}>
          {r.offset}
        </button>
      ),
    },
    { title: "Key", width: narrow ? 130 : 170, cell: (r) => <Preview of={r.key} mark={search} /> },
    { title: "Value", cell: (r) => <Preview of={r.value} mark={search} /> },
    { title: "Size", width: 90, numeric: true, cell: size },
  ];
  return narrow ? all.slice(1, -1) : all;
}

function Nothing({ found, query }: { found: Browsed; query: Query }) {
  if (found.error) return <Failed error={found.error} />;
  if (found.busy) return <Loading>{query.q ? "Searching" : "Reading"}</Loading>;
  if (query.live) return <Empty title="Waiting for records">New ones appear here as they are written.</Empty>;
  if (query.q) return <Empty icon="search" title={found.done ? "No record matches" : "No match so far"} />;
  return <Empty title={query.at ? "No records from there on" : "No records"} />;
}

function summary({ records, scanned, skipped, trimmed, done }: Browsed, query: Query): string {
  const parts = [plural(records.length, "record")];
  if (query.q) parts.push(`${count(scanned)} searched`);
  if (skipped) parts.push(`${count(skipped)} skipped to keep up`);
  if (trimmed) parts.push("older ones dropped");
  else if (done && !query.live) parts.push("no more");
  return parts.join(" · ");
}

function Results({ topic, query }: { topic: string; query: Query }) {
  const live = Boolean(query.live) && !query.from;
  const found = useBrowse(topic, query, live);
  const { records, busy, error, unread } = found;
  // The record that a link names is open until the user chooses another, or none.
  const [picked, pick] = useState<StoredRecord | null>();
  const sought = query.from === "offset" && query.partition && !query.q ? query.at : undefined;
  const hit = records[0]?.offset === sought ? records[0] : undefined;
  const chosen = picked === undefined ? hit : picked;
  return (
    <>
      {records.length > 0 && <Refusal error={error} />}
      {unread.length > 0 && !(live && query.committed) && (
        <Notice tone="warn">
          Could not read all of partition{unread.length > 1 && "s"} {some(unread)}: a leader is missing
          {query.committed && ", or a transaction is open"}.
        </Notice>
      )}
      {sought && !hit && !busy && !error && (
        <Notice tone="plain">
          There is no record at offset {sought}.{" "}
          <a href={link("explain", { name: topic, partition: query.partition, offset: sought })}>Find out why</a>
        </Notice>
      )}
      <div class={chosen ? "browser split" : "browser"}>
        <Table
          label="Records"
          rows={records}
          id={idOf}
          columns={columns(query.q ?? "", Boolean(chosen))}
          chosen={chosen ? idOf(chosen) : undefined}
          onChoose={pick}
          empty={<Nothing found={found} query={query} />}
        />
        {chosen && <RecordDetail key={idOf(chosen)} topic={topic} record={chosen} onClose={() => pick(null)} />}
      </div>
      <footer>
        <span>{summary(found, query)}</span>
        {(busy || !(found.done || found.trimmed || live)) && (
          <button onClick={busy ? found.stop : found.more}>{busy ? "Stop" : error ? "Try again" : "Load more"}</button>
        )}
      </footer>
    </>
  );
}

export function Records({ topic, query }: { topic: string; query: Query }) {
  const [round, setRound] = useState(0);
  const asked = JSON.stringify([query.q, query.partition, query.from, query.at, query.committed]);
  return (
    <Card>
      <Seek key={asked} topic={topic} query={query} onRead={() => setRound(round + 1)} />
      <Results key={`${asked} ${round}`} topic={topic} query={query} />
    </Card>
  );
}
