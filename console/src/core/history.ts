// The server keeps no history, so charts show what this tab has seen.
import { useEffect, useMemo, useState } from "preact/hooks";
import type { BrokerTraffic } from "../api";
import type { ApiError } from "./http";
import { type Polled, usePoll } from "./poll";

export const HISTORY_MS = 15 * 60_000;

export interface Sample<T> {
  time: number;
  value: T;
}

/** One sample for each reply. `measure` must be the same function on every render. */
export function useHistory<Reply, T>({ data, time }: Polled<Reply>, measure: (reply: Reply) => T): Sample<T>[] {
  const [samples, setSamples] = useState<Sample<T>[]>([]);
  useEffect(() => {
    if (data === undefined || time === undefined) return;
    setSamples((old) => [...old.filter((s) => s.time > time - HISTORY_MS), { time, value: measure(data) }]);
  }, [data, time, measure]);
  return samples;
}

const COUNTERS = ["bytes_in", "bytes_out", "records_in", "requests"] as const;
export type Counter = (typeof COUNTERS)[number];

export interface Traffic {
  /** By broker, with the counters as rates per second. */
  samples: Sample<Map<number, BrokerTraffic>>[];
  error?: ApiError;
}

const byBroker = ({ brokers }: { brokers: BrokerTraffic[] }) => new Map(brokers.map((one) => [one.broker, one]));

function rates(before: Map<number, BrokerTraffic> | undefined, after: Map<number, BrokerTraffic>) {
  const found = new Map<number, BrokerTraffic>();
  for (const [broker, now] of after) {
    const then = before?.get(broker);
    // A count that fell means a restart.
    if (!then || now.time <= then.time || COUNTERS.some((name) => now[name] < then[name])) continue;
    const rate = { ...now };
    for (const name of COUNTERS) {
      if (now[name] >= 0) rate[name] = (1000 * (now[name] - then[name])) / (now.time - then.time);
    }
    found.set(broker, rate);
  }
  return found;
}

export function useTraffic(): Traffic {
  const polled = usePoll("traffic", {}, 2000);
  const counts = useHistory(polled, byBroker);
  const samples = useMemo(
    () => counts.slice(1).map(({ time, value }, i) => ({ time, value: rates(counts[i]?.value, value) })),
    [counts],
  );
  return { samples, error: polled.error };
}
