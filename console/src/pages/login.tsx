import { useLayoutEffect, useRef } from "preact/hooks";
import { post } from "../core/http";
import { useTitle } from "../core/route";
import { Field, useSubmit } from "../ui/form";
import { Refusal } from "../ui/parts";

export function Login({ onDone }: { onDone: () => void }) {
  useTitle("Log in");
  const first = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => first.current?.focus(), []);
  const { busy, error, onSubmit } = useSubmit(async (field) => {
    await post("login", { user: field("user"), password: field("password") });
    onDone();
  });
  return (
    <main class="alone">
      <form class="card login" onSubmit={onSubmit}>
        <img src="icon.svg" alt="" />
        <h1>Log in to Millrace</h1>
        <p class="muted">Use the name and password of a Kafka client. The same ACLs apply.</p>
        <Field label="User">
          <input ref={first} name="user" required autocomplete="username" autocapitalize="none" />
        </Field>
        <Field label="Password">
          <input name="password" type="password" required autocomplete="current-password" />
        </Field>
        <Refusal error={error} />
        <button class="primary" aria-busy={busy}>
          Log in
        </button>
      </form>
    </main>
  );
}
