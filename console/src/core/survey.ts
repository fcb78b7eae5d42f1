// What the layout of partitions says about each topic and broker.
import type { Broker, Cluster, Placement, TopicLayout } from "../api";

export interface TopicSurvey extends TopicLayout {
  replicas: number;
  offline: number;
  /** With a leader, and a replica out of sync. */
  degraded: number;
}

export interface BrokerSurvey {
  id: number;
  /** Missing if it is down. */
  live?: Broker;
  leaders: number;
  replicas: number;
  behind: number;
}

export interface Survey {
  id: string;
  brokers: BrokerSurvey[];
  topics: TopicSurvey[];
}

export const isOffline = ([leader]: Placement) => leader < 0;
export const isDegraded = ([leader, replicas, inSync]: Placement) => leader >= 0 && inSync.length < replicas.length;

/** The worst first. */
export const inTrouble = (topics: TopicSurvey[]) =>
  topics.filter((t) => t.offline + t.degraded > 0).sort((a, b) => b.offline - a.offline || b.degraded - a.degraded);

export const ROLES = {
  leader: "Leader",
  follower: "In sync",
  behind: "Out of sync",
  offline: "No leader",
};
export type Role = keyof typeof ROLES;

export function roleOf([leader, replicas, inSync]: Placement, broker: number): Role | null {
  if (!replicas.includes(broker)) return null;
  if (leader < 0) return "offline";
  return leader === broker ? "leader" : inSync.includes(broker) ? "follower" : "behind";
}

export const surveyTopic = (topic: TopicLayout): TopicSurvey => ({
  ...topic,
  replicas: topic.partitions[0]?.[1].length ?? 0,
  offline: topic.partitions.filter(isOffline).length,
  degraded: topic.partitions.filter(isDegraded).length,
});

export function survey(cluster: Cluster): Survey {
  const unused = (id: number): BrokerSurvey => ({ id, leaders: 0, replicas: 0, behind: 0 });
  const brokers = new Map<number, BrokerSurvey>(cluster.brokers.map((live) => [live.id, { ...unused(live.id), live }]));
  for (const [leader, replicas, inSync] of cluster.topics.flatMap((topic) => topic.partitions)) {
    for (const id of replicas) {
      const broker = brokers.get(id) ?? unused(id);
      brokers.set(id, broker);
      broker.replicas++;
      if (id === leader) broker.leaders++;
      if (!inSync.includes(id)) broker.behind++;
    }
  }
  return {
    id: cluster.id,
    brokers: [...brokers.values()].sort((a, b) => a.id - b.id),
    topics: cluster.topics.map(surveyTopic),
  };
}
