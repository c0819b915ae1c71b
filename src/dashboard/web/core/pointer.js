// JSON pointers into a spec. Its keys need no escapes.

/** @type {(value: unknown) => value is Json} */
export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** Removes a value and gives it. An object that this leaves empty goes too. @type {(root: Json, pointer: string) => any} */
export function takeAt(root, pointer) {
  const [key, ...rest] = pointer.split("/").slice(1);
  const value = root[key];
  if (rest.length === 0) {
    delete root[key];
    return value;
  }
  if (!isObject(value)) {
    return undefined;
  }
  const taken = takeAt(value, `/${rest.join("/")}`);
  if (Object.keys(value).length === 0) {
    delete root[key];
  }
  return taken;
}

/** Makes the objects on the way, even for an undefined value, so that the service names the missing key itself. @type {(root: Json, pointer: string, value: unknown) => void} */
export function setAt(root, pointer, value) {
  const keys = pointer.split("/").slice(1);
  const last = keys.pop() ?? "";
  const parent = keys.reduce((object, key) => (isObject(object[key]) ? object[key] : (object[key] = {})), root);
  if (value !== undefined) {
    parent[last] = value;
  }
}
