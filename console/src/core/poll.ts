import { useCallback, useEffect, useState } from "preact/hooks";
import type { Gets } from "../api";
import { type ApiError, asError, getText, withQuery } from "./http";

export interface Polled<T> {
  /** The last good reply. It stays the same object for as long as the reply stays the same. */
  data?: T;
  /** When that came. */
  time?: number;
  error?: ApiError;
  refresh: () => void;
}

/**
 * Runs `step` again and again, never two at once and not while the tab is hidden, until it gives false or the
 * returned function is called. It rests for at least as long as a step took, to go easy on a slow cluster.
 */
export function repeat(restMs: number, step: (signal: AbortSignal) => Promise<boolean>): () => void {
  const stop = new AbortController();
  const { signal } = stop;
  let timer: number | undefined;
  const run = () => {
    const began = performance.now();
    void step(signal).then((again) => {
      if (again && !signal.aborted) timer = setTimeout(runIfSeen, Math.max(restMs, performance.now() - began));
    });
  };
  const runIfSeen = () => {
    if (document.hidden) document.addEventListener("visibilitychange", run, { once: true, signal });
    else run();
  };
  run();
  return () => {
    stop.abort();
    clearTimeout(timer);
  };
}

/** Asks once if `restMs` is 0. A denial ends the polling, since the broker logs each one. */
export function usePoll<R extends keyof Gets>(route: R, values: Gets[R][0], restMs: number): Polled<Gets[R][1]> {
  type State = Omit<Polled<Gets[R][1]>, "refresh"> & { path?: string };
  const path = withQuery(route, values);
  const [state, setState] = useState<State>({});
  const [round, setRound] = useState(0);

  useEffect(() => {
    let last: { text: string; data: Gets[R][1] } | undefined;
    return repeat(restMs, async (signal) => {
      try {
        const text = await getText(path, signal);
        if (text !== last?.text) last = { text, data: JSON.parse(text) as Gets[R][1] };
        if (!signal.aborted) setState({ path, data: last.data, time: Date.now() });
        return restMs > 0;
      } catch (thrown) {
        const error = asError(thrown);
        const passing = error.status !== 403 && error.status !== 404;
        if (!signal.aborted) setState((old) => (passing && old.path === path ? { ...old, error } : { path, error }));
        return restMs > 0 && error.status !== 403;
      }
    });
  }, [path, restMs, round]);

  const refresh = useCallback(() => setRound((n) => n + 1), []);
  return { ...(state.path === path && state), refresh };
}
