import { useEffect, useState } from "preact/hooks";
import type { Group, GroupSummary, Position } from "../api";
import { sum } from "./format";
import { asError, get } from "./http";
import { repeat } from "./poll";

/** Each group costs a request, so a list describes only so many. */
export const MOST_DESCRIBED = 200;

export function lagOf([, committed, end]: Position): number | null {
  return committed === null || end === null ? null : Math.max(0, Number(BigInt(end) - BigInt(committed)));
}

export function totalLag(positions: Position[]): number | null {
  const known = positions.map(lagOf).filter((lag) => lag !== null);
  return known.length ? sum(known) : null;
}

export const positionsOf = (group: Group) => group.topics.flatMap((topic) => topic.positions);

/** Describes the groups one after another, over and over. Null stands for one that could not be described. */
export function useDescribed(groups: GroupSummary[]): ReadonlyMap<string, Group | null> {
  const [described, setDescribed] = useState(new Map<string, Group | null>());
  const wanted = JSON.stringify(groups.slice(0, MOST_DESCRIBED).map((group) => group.name));
  useEffect(() => {
    const names = new Set(JSON.parse(wanted) as string[]);
    return repeat(4000, async (signal) => {
      for (const name of names) {
        const group = await get("group", { name }, signal).catch((thrown: unknown) => {
          if (asError(thrown).status === 403) names.delete(name);
          return null;
        });
        if (signal.aborted) return false;
        setDescribed((old) => new Map(old).set(name, group));
      }
      return true;
    });
  }, [wanted]);
  return described;
}
