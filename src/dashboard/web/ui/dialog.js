// Modal dialogs.
import { notesOf } from "../core/api.js";
import { div, h, uniqueId } from "../core/dom.js";
import { capitalized } from "../core/format.js";

/** Whether the user accepted. With `accept` null there is only a button to close. @type {(title: string, accept: string | null, content: Child) => Promise<boolean>} */
export function showDialog(title, accept, content) {
  const titleId = uniqueId();
  const buttons = div(
    "actions",
    h("button", { type: "button", onclick: () => dialog.close() }, accept ? "Cancel" : "Close"),
    accept && h("button", { class: "primary", value: "accepted" }, accept),
  );
  const dialog = h(
    "dialog",
    { "aria-labelledby": titleId },
    h("form", { method: "dialog", class: "stack" }, h("h2", { id: titleId }, title), content, buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "accepted");
    });
  });
}

/** @type {(error: unknown) => Promise<boolean>} */
export const showFailure = (error) =>
  showDialog(
    "That did not work",
    null,
    notesOf(error).map(({ detail, hint }) => h("p", {}, capitalized(detail), hint && `: ${hint}`)),
  );
