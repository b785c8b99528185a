// An edit sends only what it changes, with what the page showed there, so that a stale page overwrites nothing.

const same = (a, b) => JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

/** The body that turns the record `shown` into `wanted`: the fields that differ, and `was`, their values as shown. */
export function changes(shown, wanted) {
  const names = Object.keys(wanted).filter((name) => !same(shown[name], wanted[name]));
  const valuesOf = (record) => Object.fromEntries(names.map((name) => [name, record[name] ?? null]));
  return { ...valuesOf(wanted), was: valuesOf(shown) };
}
