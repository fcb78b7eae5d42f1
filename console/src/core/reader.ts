// Paging in both directions and tailing, on top of the server's one way to read: forward, in given ranges.
import type { Range, Scan, StoredRecord } from "../api";
import { clamp } from "./format";
import { get, post } from "./http";

const PAGE = 50;
const MOST_RANGES = 200;
const MOST_PER_RANGE = 500;
// A browser opens six connections to a host, and the polls need some.
const MOST_SCANS = 4;
const FEWEST_PER_RANGE = 2;

export type Filter = Pick<Scan, "topic" | "search" | "committed_only">;
export type Start = { from: "newest" | "oldest" } | { from: "offset"; at: bigint } | { from: "time"; at: number };

interface Span {
  from: bigint;
  to: bigint;
}

interface Cursor {
  partition: number;
  /** What is left of the partition, read or not. The top comes next. */
  stack: (Span | StoredRecord)[];
  /** Going backward, how many offsets to read at once. It grows where records or matches are sparse. */
  reach: bigint;
}

const isSpan = (item: Span | StoredRecord | undefined): item is Span => item !== undefined && "to" in item;
const unlessEmpty = (from: bigint, to: bigint): Span[] => (from < to ? [{ from, to }] : []);
const limitFor = (partitions: number) => clamp(Math.ceil((2 * PAGE) / partitions), FEWEST_PER_RANGE, PAGE + 1);

const inPieces = <T>(items: T[], size: number) =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));

async function scan(filter: Filter, spans: (Span & { partition: number })[], limit: number, signal: AbortSignal) {
  const ranges = spans.map(({ partition, from, to }): Range => [partition, String(from), String(to)]);
  const reply = await post("scan", { ...filter, ranges, limit }, signal);
  const parts = spans.map((span, i) => ({
    records: reply.records.filter((record) => record.partition === span.partition),
    next: clamp(BigInt(reply.next[i] ?? span.from), span.from, span.to),
  }));
  return { parts, scanned: reply.scanned, moved: parts.some((part, i) => part.next !== spans[i]?.from) };
}

/** Merges partitions by time, from a fixed start to where the topic ended when it was opened. */
export class Reader {
  /** Partitions of which a part could not be read. */
  readonly unread = new Set<number>();
  private cursors: Cursor[] = [];
  private paged = 0;
  private tail?: Tail;
  private readonly backward: boolean;

  constructor(
    private readonly filter: Filter,
    private readonly partition: number | null,
    private readonly start: Start,
  ) {
    this.backward = start.from === "newest";
  }

  /** How many records it and its tail have looked at. */
  get scanned() {
    return this.paged + (this.tail?.scanned ?? 0);
  }

  get done() {
    return this.cursors.every((cursor) => cursor.stack.length === 0);
  }

  /** Gives what follows the topic's present end. */
  async open(signal: AbortSignal): Promise<Tail> {
    const { start, filter } = this;
    const { extents } = await get("topic", { name: filter.topic }, signal);
    if (this.partition !== null && this.partition >= extents.length) {
      throw new Error(`There is no partition ${this.partition}. The last is ${extents.length - 1}.`);
    }
    const timed = start.from === "time" ? await get("offsets", { topic: filter.topic, time: start.at }, signal) : null;
    extents.forEach((extent, partition) => {
      if (this.partition !== null && partition !== this.partition) return;
      const wanted = start.from === "offset" ? start.at : timed ? timed.offsets[partition] : 0n;
      if (!extent || wanted == null) {
        this.unread.add(partition);
        return;
      }
      const end = BigInt(extent[1]);
      const stack = unlessEmpty(clamp(BigInt(wanted), BigInt(extent[0]), end), end);
      if (stack.length) this.cursors.push({ partition, stack, reach: 0n });
    });
    const ends = extents.map((extent) => extent && BigInt(extent[1]));
    return (this.tail = new Tail(filter, this.partition, ends));
  }

  /** Hands over a page in pieces. After an abort or a failure, the next call goes on from there. */
  async page(deliver: (records: StoredRecord[]) => void, signal: AbortSignal) {
    for (let room = PAGE; room > 0 && !this.done;) {
      await this.fill(signal);
      const records = this.take(room);
      room -= records.length;
      deliver(records);
    }
  }

  private take(most: number): StoredRecord[] {
    const taken: StoredRecord[] = [];
    const sign = this.backward ? -1 : 1;
    while (taken.length < most) {
      let best: { record: StoredRecord; cursor: Cursor } | undefined;
      for (const cursor of this.cursors) {
        const record = cursor.stack.at(-1);
        // An unread partition may hold the next in time. A search does not wait for it, as that can take long.
        if (isSpan(record) && !this.filter.search) return taken;
        if (!record || isSpan(record)) continue;
        if (!best || sign * record.timestamp < sign * best.record.timestamp) best = { record, cursor };
      }
      if (!best) break;
      best.cursor.stack.pop();
      taken.push(best.record);
    }
    return taken;
  }

  /** Those that come next in time and have few records left. Each would soon cost a call of its own. */
  private runningLow(): Cursor[] {
    const sign = this.backward ? -1 : 1;
    const heads = this.cursors.flatMap((cursor) => {
      const head = cursor.stack.at(-1);
      return head && !isSpan(head) ? [{ cursor, time: sign * head.timestamp }] : [];
    });
    const next = heads.sort((a, b) => a.time - b.time).slice(0, PAGE / FEWEST_PER_RANGE);
    return next.map(({ cursor }) => cursor).filter(({ stack }) => stack.slice(-FEWEST_PER_RANGE - 1).some(isSpan));
  }

  private async fill(signal: AbortSignal) {
    const hungry = this.cursors.filter((cursor) => isSpan(cursor.stack.at(-1)));
    if (!hungry.length) return;
    // A search keeps the broker busy for all of each call, so it makes one at a time.
    const wanted = this.filter.search
      ? hungry.slice(0, MOST_RANGES)
      : [...hungry, ...(hungry.length < MOST_RANGES ? this.runningLow() : [])].slice(0, MOST_SCANS * MOST_RANGES);
    // All must end before a failure is passed on, or trying again would read a range twice.
    const outcomes = await Promise.allSettled(inPieces(wanted, MOST_RANGES).map((some) => this.read(some, signal)));
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  /** Reads from the next span of each. */
  private async read(cursors: Cursor[], signal: AbortSignal) {
    const limit = limitFor(cursors.length);
    const spans = cursors.map((cursor) => {
      const whole = cursor.stack.findLast(isSpan) as Span;
      const reach = cursor.reach > limit ? cursor.reach : BigInt(limit);
      const from = this.backward ? clamp(whole.to - reach, whole.from, whole.to) : whole.from;
      return { partition: cursor.partition, from, to: whole.to, cursor, whole };
    });
    const { parts, scanned, moved } = await scan(this.filter, spans, limit, signal);
    this.paged += scanned;
    spans.forEach(({ cursor, whole, from, to }, i) => {
      const { records = [], next = from } = parts[i] ?? {};
      // The server reads something if it can. So no range of these can be read now.
      if (!moved) this.unread.add(cursor.partition);
      if (!moved && this.filter.committed_only) this.tail?.takeOver(cursor.partition, { from, to });
      const rest = moved ? unlessEmpty(next, to) : [];
      const pieces = this.backward
        ? [...unlessEmpty(whole.from, from), ...records, ...rest]
        : [...rest, ...records.reverse()];
      cursor.stack.splice(cursor.stack.lastIndexOf(whole), 1, ...pieces);
      if (records.length >= limit) cursor.reach = (to - from) / 8n;
      else if (!rest.length) cursor.reach = (to - from) * 4n;
    });
    // Those just served go last, so that the server's budget is not spent on the same ones each time.
    const served = new Set(spans.filter((span, i) => parts[i]?.next !== span.from).map((span) => span.cursor));
    this.cursors = [...this.cursors.filter((cursor) => !served.has(cursor)), ...served];
  }
}

/** Follows the end of a topic. Where records come faster than it may show them, it skips ahead. */
export class Tail {
  scanned = 0;
  skipped = 0n;
  private readonly flooded = new Set<number>();

  constructor(
    private readonly filter: Filter,
    private readonly partition: number | null,
    /** Null until the partition's end is known. */
    private readonly positions: (bigint | null)[],
  ) {}

  /** Begins earlier, if the span leads up to its start. An open transaction may yet commit. */
  takeOver(partition: number, { from, to }: Span) {
    if (this.positions[partition] === to) this.positions[partition] = from;
  }

  /** Hands over what is new, newest first. */
  async poll(deliver: (records: StoredRecord[]) => void, signal: AbortSignal) {
    const { extents } = await get("topic", { name: this.filter.topic }, signal);
    const grown = extents.flatMap((extent, partition) => {
      if (!extent || (this.partition !== null && partition !== this.partition)) return [];
      const to = BigInt(extent[1]);
      const known = this.positions[partition];
      const from = (this.positions[partition] = known === null ? to : clamp(known ?? 0n, BigInt(extent[0]), to));
      return from < to ? [{ partition, from, to }] : [];
    });
    const limit = Math.max(FEWEST_PER_RANGE, Math.floor(MOST_PER_RANGE / grown.length));
    for (const span of grown) {
      const excess = span.to - span.from - BigInt(limit);
      if (!this.flooded.has(span.partition) || excess <= 0) continue;
      this.skipped += excess;
      this.positions[span.partition] = span.from += excess;
    }
    for (const spans of inPieces(grown, MOST_RANGES)) {
      const { parts, scanned } = await scan(this.filter, spans, limit, signal);
      this.scanned += scanned;
      spans.forEach(({ partition, from }, i) => {
        const { records = [], next = from } = parts[i] ?? {};
        if (next !== from) this.positions[partition] = next;
        const cutShort = !this.filter.search && records.length > 0 && next < (spans[i]?.to ?? next);
        if (records.length >= limit || cutShort) this.flooded.add(partition);
        else this.flooded.delete(partition);
      });
      deliver(parts.flatMap((part) => part.records.reverse()).sort((a, b) => b.timestamp - a.timestamp));
    }
  }
}
