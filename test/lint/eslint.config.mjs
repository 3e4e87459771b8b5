import js from "@eslint/js";

export default [
  js.configs.recommended,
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
