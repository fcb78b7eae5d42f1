import { useState } from "preact/hooks";
import type { Report } from "../api";
import { clock } from "../core/format";
import { usePoll } from "../core/poll";
import { Text } from "../core/text";
import { Badge, Card, Failed, Loading, Notice } from "./parts";

function Told({ report }: { report: Report }) {
  const problems = report.findings.some((finding) => finding.severity === "problem");
  return (
    <>
      <Notice tone={problems ? "warn" : "good"}>
        <Text of={report.summary} />
      </Notice>
      {report.findings.map(({ severity, code, text, fix }) => (
        <article class="finding">
          <header>
            {severity === "problem" ? <Badge tone="bad">Problem</Badge> : <Badge tone="plain">Note</Badge>}
            <code>{code}</code>
          </header>
          <p>
            <Text of={text} />
          </p>
          {fix && (
            <p class="fix">
              <b>Fix</b> <Text of={fix} />
            </p>
          )}
        </article>
      ))}
      {report.unseen.map((text) => (
        <Notice tone="plain">
          Not seen: <Text of={text} />
        </Notice>
      ))}
    </>
  );
}

export function Findings(props: { kind: "topic" | "group"; name: string; partition?: number; offset?: string }) {
  const { kind, ...question } = props;
  const { data, time, error, refresh } = usePoll(`explain/${kind}`, question, 0);
  const [outdated, setOutdated] = useState<object>();
  const answer = error ?? data;
  const waiting = !answer || answer === outdated;
  const again = () => {
    setOutdated(answer);
    refresh();
  };
  return (
    <Card title="Findings">
      <div class="findings">
        {waiting ? (
          <Loading>Looking at the {kind}</Loading>
        ) : error ? (
          <Failed error={error} />
        ) : (
          data && <Told report={data} />
        )}
      </div>
      {answer && (
        <footer>
          <span>{time && `Checked at ${clock(time)}`}</span>
          <button onClick={again}>Check again</button>
        </footer>
      )}
    </Card>
  );
}
