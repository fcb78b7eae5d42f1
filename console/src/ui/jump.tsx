import { useState } from "preact/hooks";
import { clamp } from "../core/format";
import { usePoll } from "../core/poll";
import { go, link } from "../core/route";
import { matching, Text } from "../core/text";
import { Modal } from "./form";
import { Icon } from "./icons";
import { Empty } from "./parts";

const MOST = 10;
const STEPS: Partial<Record<string, number>> = { ArrowDown: 1, ArrowUp: -1 };

/** Finds a topic or a group by a part of its name. */
export function Jump({ topics, onClose }: { topics: { name: string }[]; onClose: () => void }) {
  const groups = usePoll("groups", {}, 0).data?.groups ?? [];
  const [{ text, place }, setState] = useState({ text: "", place: 0 });
  const named = (page: "topic" | "group", all: { name: string }[]) =>
    matching(all, text, ({ name }) => name).map(({ name }) => ({ page, name }));
  const found = [...named("topic", topics), ...named("group", groups)]
    .sort((a, b) => a.name.length - b.name.length)
    .slice(0, MOST);

  const open = (index: number) => {
    const target = found[index];
    if (!target) return;
    go(link(target.page, { name: target.name }));
    onClose();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const step = STEPS[event.key];
    if (step) setState({ text, place: clamp(place + step, 0, Math.max(0, found.length - 1)) });
    else if (event.key === "Enter") open(place);
    else return;
    event.preventDefault();
  };
  return (
    <Modal label="Go to" kind="jump" onClose={onClose}>
      <input
        role="combobox"
        aria-label="Topic or group"
        aria-expanded="true"
        aria-controls="jump-list"
        aria-activedescendant={`jump-${place}`}
        placeholder="Go to a topic or a group"
        onInput={(event) => setState({ text: event.currentTarget.value, place: 0 })}
        onKeyDown={onKeyDown}
      />
      <ul id="jump-list" role="listbox" aria-label="Matches">
        {found.map(({ page, name }, i) => (
          <li id={`jump-${i}`} role="option" aria-selected={i === place} onClick={() => open(i)}>
            <Icon name={`${page}s`} />
            <Text of={name} />
            <span class="muted">{page}</span>
          </li>
        ))}
      </ul>
      {found.length === 0 && <Empty icon="search" title="Nothing by that name" />}
    </Modal>
  );
}
