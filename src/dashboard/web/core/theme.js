// Light or dark: the system's choice, unless the user has made the other one.
import { frame } from "./dom.js";

const STORAGE_KEY = "meshplan.theme";

export function startTheme() {
  const button = frame("#theme");
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const system = () => (systemIsDark.matches ? "dark" : "light");
  const current = () => localStorage.getItem(STORAGE_KEY) ?? system();
  const other = () => (current() === "dark" ? "light" : "dark");
  const apply = () => {
    document.documentElement.dataset.theme = current();
    button.textContent = other() === "dark" ? "Dark mode" : "Light mode";
  };
  button.addEventListener("click", () => {
    if (other() === system()) {
      localStorage.removeItem(STORAGE_KEY);
    } else {
      localStorage.setItem(STORAGE_KEY, other());
    }
    apply();
  });
  systemIsDark.addEventListener("change", apply);
  apply();
}
