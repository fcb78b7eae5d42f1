import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Session } from "./api";
import { useTraffic } from "./core/history";
import { type ApiError, asError, login, post } from "./core/http";
import { usePoll } from "./core/poll";
import { link, useRoute } from "./core/route";
import { survey } from "./core/survey";
import { Text } from "./core/text";
import { ThemeContext, useThemeChoice } from "./core/theme";
import { Explain } from "./pages/explain";
import { GroupPage } from "./pages/group";
import { Groups } from "./pages/groups";
import { Login } from "./pages/login";
import { PartitionMap } from "./pages/map";
import { Overview } from "./pages/overview";
import { TopicPage } from "./pages/topic";
import { Topics } from "./pages/topics";
import { Icon } from "./ui/icons";
import { Jump } from "./ui/jump";
import { Empty, Failed, Heading, Loading, Refusal, Stale } from "./ui/parts";

const SECTIONS = [
  ["overview", "Overview"],
  ["map", "Partitions"],
  ["topics", "Topics"],
  ["groups", "Groups"],
  ["explain", "Explain"],
] as const;

interface ShellProps {
  session: Session;
  onLeave: () => void;
  toggleTheme: () => void;
}

function Sidebar({ session, onLeave, toggleTheme, page, onJump }: ShellProps & { page: string; onJump: () => void }) {
  const [error, setError] = useState<ApiError>();
  const leave = () => void post("logout", {}).then(onLeave, (thrown: unknown) => setError(asError(thrown)));
  return (
    <aside class="sidebar">
      <a class="brand" href={link("")}>
        <img src="icon.svg" alt="" /> Millrace
      </a>
      <button class="goto" onClick={onJump}>
        <Icon name="search" /> Go to <kbd>Ctrl K</kbd>
      </button>
      <nav aria-label="Pages">
        {SECTIONS.map(([id, title]) => (
          <a href={link(id)} aria-current={id === page || id === `${page}s` ? "page" : undefined}>
            <Icon name={id} /> {title}
          </a>
        ))}
      </nav>
      <footer>
        <Refusal error={error} />
        {session.user !== null && (
          <button class="quiet" onClick={leave}>
            <Icon name="leave" /> Log out <Text of={session.user} />
          </button>
        )}
        <button class="quiet" onClick={toggleTheme}>
          <Icon name="theme" /> Switch theme
        </button>
        <small>
          Version {session.version} on broker {session.broker} <a href="licenses.txt">Licences</a>
        </small>
      </footer>
    </aside>
  );
}

// The cluster and its traffic are polled on every page, so that the charts have no gaps.
function Shell(props: ShellProps) {
  const route = useRoute();
  const { query } = route;
  const page = route.page || "overview";
  const name = query.name ?? "";
  const polled = usePoll("cluster", {}, 3000);
  const cluster = useMemo(() => polled.data && survey(polled.data), [polled.data]);
  const traffic = useTraffic();
  const [jumping, setJumping] = useState(false);
  const main = useRef<HTMLElement>(null);

  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      setJumping(true);
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);

  // As a page load would, so that the keyboard goes on from the top of the new page.
  const subject = page === "explain" ? page : `${page} ${name}`;
  useEffect(() => {
    if (!main.current?.contains(document.activeElement)) main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [subject]);

  const content = () => {
    if (!cluster) return polled.error ? <Failed error={polled.error} /> : <Loading />;
    if (page === "overview") return <Overview cluster={cluster} traffic={traffic} />;
    if (page === "map") return <PartitionMap cluster={cluster} query={query} />;
    if (page === "topics") return <Topics cluster={cluster} query={query} onCreated={polled.refresh} />;
    if (page === "topic" && name) return <TopicPage key={name} name={name} query={query} />;
    if (page === "groups") return <Groups query={query} />;
    if (page === "group" && name) return <GroupPage key={name} name={name} query={query} />;
    if (page === "explain") return <Explain cluster={cluster} query={query} />;
    return (
      <>
        <Heading title="Not found" />
        <Empty title="The console has no such page" />
      </>
    );
  };
  return (
    <div class="shell">
      <Sidebar {...props} page={page} onJump={() => setJumping(true)} />
      <main ref={main} tabIndex={-1}>
        {cluster && polled.error && <Stale error={polled.error} time={polled.time} />}
        {content()}
      </main>
      {jumping && <Jump topics={cluster?.topics ?? []} onClose={() => setJumping(false)} />}
    </div>
  );
}

export function App() {
  const [theme, toggleTheme] = useThemeChoice();
  const { data: session, error, refresh } = usePoll("session", {}, 0);
  useEffect(() => {
    login.addEventListener("expired", refresh);
    return () => login.removeEventListener("expired", refresh);
  }, [refresh]);
  useEffect(() => {
    if (!error || error.status === 403) return;
    const timer = setTimeout(refresh, 2000);
    return () => clearTimeout(timer);
  }, [error, refresh]);

  if (!session) return <main class="alone">{error ? <Failed error={error} /> : <Loading />}</main>;
  if (session.mechanisms.length > 0 && session.user === null) return <Login onDone={refresh} />;
  return (
    <ThemeContext.Provider value={theme}>
      <Shell key={session.user} session={session} onLeave={refresh} toggleTheme={toggleTheme} />
    </ThemeContext.Provider>
  );
}
