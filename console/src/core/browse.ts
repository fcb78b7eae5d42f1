import { useEffect, useRef, useState } from "preact/hooks";
import type { StoredRecord } from "../api";
import { wholeNumber } from "./format";
import { type ApiError, asError } from "./http";
import { repeat } from "./poll";
import { Reader, type Start, type Tail } from "./reader";
import type { Query } from "./route";

const MOST_LIVE = 1000;

export interface Browsed {
  records: StoredRecord[];
  busy: boolean;
  /** Whether there is nothing more to page to. */
  done: boolean;
  /** The live tail has pushed the oldest rows out, so paging on would leave a gap. */
  trimmed: boolean;
  scanned: number;
  skipped: bigint;
  unread: number[];
  error?: ApiError;
}

function startOf({ from, at = "" }: Query): Start {
  if (from === "offset") return { from, at: wholeNumber(at, "The offset") };
  if (from === "time") return { from, at: Number(wholeNumber(at, "The time")) };
  return { from: from === "oldest" ? from : "newest" };
}

const OPENING: Browsed = { records: [], busy: true, done: false, trimmed: false, scanned: 0, skipped: 0n, unread: [] };

/** The records that a query asks for. Only `live` may change: another query needs another component. */
export function useBrowse(topic: string, query: Query, live: boolean) {
  const [state, setState] = useState(OPENING);
  const [opened, setOpened] = useState<{ reader: Reader; tail: Tail }>();
  const paging = useRef(new AbortController());

  const open = async (signal: AbortSignal) => {
    const filter = { topic, search: query.q ?? "", committed_only: Boolean(query.committed) };
    const partition = query.partition ? Number(wholeNumber(query.partition, "The partition")) : null;
    const reader = new Reader(filter, partition, startOf(query));
    setOpened({ reader, tail: await reader.open(signal) });
    return reader;
  };

  const more = async () => {
    const { signal } = (paging.current = new AbortController());
    setState((old) => ({ ...old, busy: true, error: undefined }));
    try {
      const reader = opened?.reader ?? (await open(signal));
      const deliver = (records: StoredRecord[]) => {
        const progress = { done: reader.done, scanned: reader.scanned, unread: [...reader.unread] };
        setState((old) => ({ ...old, ...progress, records: [...old.records, ...records] }));
      };
      deliver([]);
      await reader.page(deliver, signal);
    } catch (thrown) {
      if (!signal.aborted) setState((old) => ({ ...old, error: asError(thrown) }));
    }
    setState((old) => ({ ...old, busy: false }));
  };

  const first = useRef(more);
  useEffect(() => {
    void first.current();
    return () => paging.current.abort();
  }, []);

  useEffect(() => {
    if (!live || !opened) return;
    const { reader, tail } = opened;
    const deliver = (fresh: StoredRecord[]) =>
      setState((old) => {
        const all = [...fresh, ...old.records];
        const trimmed = old.trimmed || all.length > MOST_LIVE;
        return { ...old, records: all.slice(0, MOST_LIVE), trimmed, scanned: reader.scanned, skipped: tail.skipped };
      });
    return repeat(700, async (signal) => {
      const error = await tail.poll(deliver, signal).then(() => undefined, asError);
      if (!signal.aborted) setState((old) => (old.error === error ? old : { ...old, error }));
      return error?.status !== 403;
    });
  }, [live, opened]);

  return { ...state, more: () => void more(), stop: () => paging.current.abort() };
}
