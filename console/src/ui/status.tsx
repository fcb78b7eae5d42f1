import type { Placement } from "../api";
import { count } from "../core/format";
import { roleOf, ROLES, type TopicSurvey } from "../core/survey";
import { Badge, type Tone } from "./parts";

export function Health({ topic }: { topic: TopicSurvey }) {
  if (topic.offline) return <Badge tone="bad">{count(topic.offline)} offline</Badge>;
  if (topic.degraded) return <Badge tone="warn">{count(topic.degraded)} under-replicated</Badge>;
  return <Badge tone="good">In sync</Badge>;
}

const STATES: Partial<Record<string, Tone>> = { Stable: "good", Empty: "plain", Dead: "plain" };

export const GroupState = ({ state }: { state: string }) => <Badge tone={STATES[state] ?? "warn"}>{state}</Badge>;

export const Replicas = ({ placement }: { placement: Placement }) => (
  <span class="replicas">
    {placement[1].map((broker) => {
      const role = roleOf(placement, broker) ?? "offline";
      const label = `Broker ${broker}: ${ROLES[role].toLowerCase()}`;
      return (
        <span class={`replica ${role}`} role="img" title={label} aria-label={label}>
          {broker}
        </span>
      );
    })}
  </span>
);

export const RoleLegend = () => (
  <ul class="legend">
    {Object.entries(ROLES).map(([role, title]) => (
      <li>
        <span class={`replica ${role}`} /> {title}
      </li>
    ))}
  </ul>
);
