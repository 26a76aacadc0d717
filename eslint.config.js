import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", ".fuzz"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    files: ["envoy/*/src/*.js"],
    languageOptions: { globals: globals.browser },
    rules: { "no-console": "error" },
  },
  // Tests run in Node, and hand functions to the browser.
  { files: ["tests/**/*.js", "benches/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
