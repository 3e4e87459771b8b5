import js from "@eslint/js";

export default [
  js.configs.recommended,
  { files: ["daemon/report/html/viewer/*.js"], languageOptions: { sourceType: "script" } },
  {
    rules: {
      // tsc checks names, and knows the browser's.
      "no-undef": "off",
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
