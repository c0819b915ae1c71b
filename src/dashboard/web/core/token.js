// The bearer token: asked for when the service wants one, and kept until the tab closes.
import { div, frame, h } from "./dom.js";
import { capitalized } from "./format.js";
import { showDialog } from "../ui/dialog.js";

const STORAGE_KEY = "meshplan.token";

/** @type {Promise<boolean> | null} */
let pending = null;

/** @type {() => Record<string, string>} */
export function authorization() {
  const token = sessionStorage.getItem(STORAGE_KEY);
  return token ? { Authorization: `Bearer ${token}` } : {};
}

/** @type {(refusal: string) => Promise<boolean>} */
async function ask(refusal) {
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
  const given = await showDialog("This service needs a token", "Continue", [
    sessionStorage.getItem(STORAGE_KEY)
      ? h("p", { class: "field-error", role: "alert" }, `${capitalized(refusal)}.`)
      : h("p", { class: "muted" }, "Use one from its --token-file. It is kept until you close this tab."),
    div("field", h("label", {}, "Token", input)),
  ]);
  if (given) {
    sessionStorage.setItem(STORAGE_KEY, input.value.trim());
    frame("#forget-token").hidden = false;
  }
  return given;
}

/** Whether the user gave one. Requests that are refused together share one dialog. @type {(refusal: string) => Promise<boolean>} */
export const askForToken = (refusal) => (pending ??= ask(refusal).finally(() => (pending = null)));

export function startTokenButton() {
  const button = frame("#forget-token");
  button.hidden = !sessionStorage.getItem(STORAGE_KEY);
  button.addEventListener("click", () => {
    sessionStorage.removeItem(STORAGE_KEY);
    location.reload();
  });
}
