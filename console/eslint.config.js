import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

const MARKUP = "/^(dangerouslySetInnerHTML|innerHTML|outerHTML|insertAdjacentHTML|srcdoc)$/";

export default defineConfig(js.configs.recommended, {
  files: ["src/**/*.{ts,tsx}"],
  extends: [ts.configs.strictTypeChecked, hooks.configs["recommended-latest"]],
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    eqeqeq: ["error", "always", { null: "ignore" }],
    "no-restricted-syntax": [
      "error",
      { selector: `:matches(Identifier, JSXIdentifier)[name=${MARKUP}]`, message: "Show it as text, never as markup." },
    ],
    "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
    "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
  },
});
