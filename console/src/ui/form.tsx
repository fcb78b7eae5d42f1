import type { ComponentChildren, TargetedSubmitEvent } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type ApiError, asError } from "../core/http";
import { Icon } from "./icons";
import { Refusal } from "./parts";

/** Gives what the form's field of that name holds, or "". */
export type Fields = (name: string) => string;

export function fieldsOf(event: TargetedSubmitEvent<HTMLFormElement>): Fields {
  event.preventDefault();
  const data = new FormData(event.currentTarget);
  return (name) => (data.get(name) as string | null) ?? "";
}

/** Runs one submission at a time, and keeps what it threw. */
export function useSubmit(action: (field: Fields) => Promise<void>) {
  const [state, setState] = useState<{ busy: boolean; error?: ApiError }>({ busy: false });
  const onSubmit = (event: TargetedSubmitEvent<HTMLFormElement>) => {
    const field = fieldsOf(event);
    if (state.busy) return;
    setState({ busy: true });
    action(field).then(
      () => setState({ busy: false }),
      (thrown: unknown) => setState({ busy: false, error: asError(thrown) }),
    );
  };
  return { ...state, onSubmit };
}

export const Field = ({ label, children }: { label: string; children: ComponentChildren }) => (
  <label class="field">
    <span>{label}</span>
    {children}
  </label>
);

/** The browser keeps the focus inside it, closes it on Escape and then gives the focus back. */
export function Modal(props: { label: string; kind?: string; onClose: () => void; children: ComponentChildren }) {
  const ref = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog?.showModal();
    dialog?.querySelector<HTMLElement>("input, select, textarea")?.focus();
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={ref} class={props.kind} aria-label={props.label} onClose={props.onClose}>
      {props.children}
    </dialog>
  );
}

export function FormDialog(props: {
  title: string;
  verb: string;
  /** For a step that cannot be undone. */
  grave?: boolean;
  disabled?: boolean;
  action: (field: Fields) => Promise<void>;
  onClose: () => void;
  onChange?: () => void;
  children: ComponentChildren;
}) {
  const { busy, error, onSubmit } = useSubmit(props.action);
  const id = useId();
  // So that a second Enter cannot take the grave step.
  const cancel = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => {
    if (props.grave) cancel.current?.focus();
  }, [props.grave]);
  return (
    <Modal label={props.title} onClose={props.onClose}>
      <header>
        <h2>{props.title}</h2>
        <button type="button" class="quiet" aria-label="Close" onClick={props.onClose}>
          <Icon name="close" />
        </button>
      </header>
      <form id={id} onSubmit={onSubmit} onInput={props.onChange} autocomplete="off" spellcheck={false}>
        <fieldset disabled={props.disabled}>{props.children}</fieldset>
        <Refusal error={error} />
      </form>
      <footer>
        <button type="button" ref={cancel} onClick={props.onClose}>
          Cancel
        </button>
        <button form={id} class={props.grave ? "danger" : "primary"} disabled={props.disabled} aria-busy={busy}>
          {props.verb}
        </button>
      </footer>
    </Modal>
  );
}
