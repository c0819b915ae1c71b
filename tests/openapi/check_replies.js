// Sends the examples in tests/fixtures/api to a running service, and validates what goes and what comes against the
// service's own OpenAPI document. Every operation needs an example that succeeds. Usage: node check_replies.js URL
import { readFileSync, readdirSync } from "node:fs";
import Ajv2020 from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

const EXAMPLES = "tests/fixtures/api";
const base = process.argv[2];
const api = await (await fetch(`${base}/openapi.json`)).json();
const ajv = new Ajv2020({ strict: false, allErrors: true });
addFormats(ajv);
ajv.addSchema(api, "api");

const failures = [];
const untried = new Set(
  Object.entries(api.paths).flatMap(([path, item]) =>
    Object.keys(item)
      .filter((method) => item[method].operationId)
      .map((method) => `${method} ${path}`),
  ),
);

const escapeKey = (key) => encodeURIComponent(key.replaceAll("~", "~0").replaceAll("/", "~1"));
const valueAt = (root, keys) => keys.reduce((value, key) => value?.[key], root);
const follow = (keys) => valueAt(api, keys)?.$ref?.split("/").slice(1) ?? keys;

/** The document's path for a concrete one; where several match, the one with the fewest parameters. */
function templateOf(method, path) {
  return Object.keys(api.paths)
    .filter((template) => new RegExp(`^${template.replace(/\{[^}]+\}/g, "[^/]+")}$`).test(path.split("?")[0]))
    .filter((template) => api.paths[template][method])
    .sort((a, b) => a.split("{").length - b.split("{").length)[0];
}

function validate(keys, value, what) {
  const matches = ajv.getSchema(`api#/${[...keys, "schema"].map(escapeKey).join("/")}`);
  if (!matches(value)) {
    throw new Error(`${what}: ${ajv.errorsText(matches.errors.slice(0, 4))}`);
  }
}

function checkReply(operation, status, type, text) {
  const described = [String(status), `${String(status)[0]}XX`].find((key) => valueAt(api, [...operation, "responses", key]));
  if (!described) {
    throw new Error(`status ${status} is not described`);
  }
  const content = [...follow([...operation, "responses", described]), "content"];
  if (text === "") {
    return undefined;
  }
  const media = Object.keys(valueAt(api, content) ?? {}).find((key) => key.split(";")[0] === type);
  if (!media) {
    throw new Error(`${type} is not described for status ${status}`);
  }
  const body = type.endsWith("json") ? JSON.parse(text) : text;
  validate([...content, media], body, "reply");
  return body;
}

async function run(example, saved) {
  const fill = (text) => text.replace(/\{\{(\w+)\}\}/g, (_, name) => saved[name]);
  const method = example.method.toLowerCase();
  const path = fill(example.path);
  const template = templateOf(method, path);
  if (!template) {
    throw new Error("no such operation");
  }
  const operation = ["paths", template, method];
  const body = example.file ? readFileSync(example.file) : (example.text ?? JSON.stringify(example.body));
  const reply = await fetch(base + path, { method: example.method, body });
  const text = await reply.text();
  if (reply.status !== example.status) {
    throw new Error(`status ${reply.status}, not ${example.status}: ${text.slice(0, 300)}`);
  }
  const request = [...follow([...operation, "requestBody"]), "content", "application/json"];
  if (reply.ok && example.body !== undefined && valueAt(api, request)) {
    validate(request, example.body, "request");
  }
  const result = checkReply(operation, reply.status, reply.headers.get("content-type")?.split(";")[0], text);
  for (const [name, pointer] of Object.entries(example.save ?? {})) {
    saved[name] = valueAt(result, pointer.split("/").slice(1));
  }
  if (reply.ok) {
    untried.delete(`${method} ${template}`);
  }
}

let count = 0;
for (const file of readdirSync(EXAMPLES).filter((name) => name.endsWith(".json"))) {
  const saved = {};
  for (const example of JSON.parse(readFileSync(`${EXAMPLES}/${file}`, "utf8"))) {
    count++;
    await run(example, saved).catch((error) => failures.push(`${file}: ${example.method} ${example.path}: ${error.message}`));
  }
}
failures.push(...[...untried].map((operation) => `${operation}: no example succeeds`));
console.log([...failures, `${count} examples, ${failures.length} failures`].join("\n"));
process.exitCode = failures.length > 0 ? 1 : 0;
