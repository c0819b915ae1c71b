import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build*/"] },
  js.configs.recommended,
  {
    rules: {
      curly: "error",
      eqeqeq: "error",
      "max-lines": ["error", 600],
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { ignores: ["src/**"], languageOptions: { globals: globals.node } },
  // The browser tests also hold functions that run in the page.
  { files: ["src/**", "tests/dashboard/**"], languageOptions: { globals: globals.browser } },
  { files: ["src/**"], rules: { "max-lines-per-function": ["error", 100], "no-console": "error" } },
];
