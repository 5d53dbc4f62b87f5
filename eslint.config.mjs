// `make lint` installs ESLint under build/, where an import from here would not look.
import { createRequire } from "node:module";

const require = createRequire(new URL("build/eslint/", import.meta.url));

export default [
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: require("globals").node } },
  { files: ["**/*.js"], languageOptions: { sourceType: "commonjs" } },
];
