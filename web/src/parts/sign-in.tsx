import { type Signal, signal } from "@preact/signals";
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../../src/model/errors.js";
import { call, token } from "../data/api.js";
import { epoch } from "../data/live.js";
import { Problem } from "./basics.js";

const isAsking: Signal<boolean> = signal(false);

export function askToSignIn(): void {
  isAsking.value = true;
}

export function SignInForm({ onCancel }: { onCancel?: () => void }): VNode {
  const [error, setError] = useState<string | null>(null);
  useLayoutEffect(() => setError(null), [epoch.value]);
  const submit = async (event: Event): Promise<void> => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    // People paste the token, or the whole link.
    const bearer = /fw_[\w-]+/.exec(String(new FormData(form).get("token")))?.[0];
    try {
      if (!bearer) throw new Error("That is not a token. One starts with fw_.");
      await call("/caller", { bearer });
      token.value = bearer;
      isAsking.value = false;
    } catch (refusal) {
      setError(messageOf(refusal));
    }
  };
  return (
    <form class="sign-in" onSubmit={submit}>
      <p>
        Run <code>fairwarp token</code> on the machine and paste what it prints. You can then read your jobs' logs and
        act on them.
      </p>
      <label>
        Token
        <input name="token" type="password" autocomplete="off" required onInput={() => setError(null)} />
      </label>
      <Problem message={error} />
      <div class="row">
        <button type="submit" class="primary">
          Use token
        </button>
        {onCancel && (
          <button type="button" onClick={onCancel}>
            Not now
          </button>
        )}
      </div>
    </form>
  );
}

export function SignInDialog(): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const isOpen = isAsking.value;
  useLayoutEffect(() => (isOpen ? dialog.current!.showModal() : dialog.current!.close()), [isOpen]);
  const close = (): void => {
    isAsking.value = false;
  };
  return (
    <dialog ref={dialog} onClose={close} aria-label="Sign in">
      <h2>Sign in</h2>
      {isOpen && <SignInForm onCancel={close} />}
    </dialog>
  );
}
