// All that a page shows is in the address's fragment, as #/page?arguments, so any view can be shared.
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { type Arguments, withQuery } from "./http";
import { visible } from "./text";

export type Query = Partial<Record<string, string>>;

function current(): { page: string; query: Query } {
  const [, page = "", query = ""] = /^#\/([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page, query: Object.fromEntries(new URLSearchParams(query)) };
}

export const link = (page: string, values: Arguments = {}) => withQuery(`#/${page}`, values);

export const recordLink = (name: string, partition: number, offset: string) =>
  link("topic", { name, partition, from: "offset", at: offset });

export function go(address: string) {
  location.hash = address;
}

/** Changes some arguments of this page, and adds nothing to the browser's history. */
export function amend(changes: Arguments) {
  const { page, query } = current();
  history.replaceState(null, "", link(page, { ...query, ...changes }));
  dispatchEvent(new Event("hashchange"));
}

export function useRoute() {
  const [route, setRoute] = useState(current);
  useLayoutEffect(() => {
    const follow = () => setRoute(current());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${visible(title)} · Millrace`;
  }, [title]);
}
