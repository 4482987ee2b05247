// What is shown is in the address, as in #activity?subject=login or #turn/12.

export function address() {
  const [, view = "", id, query] = /^#(\w+)(?:\/(\d+))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { view, id: Number(id), parameters: Object.fromEntries(new URLSearchParams(query)) };
}

/** The address of this view with other parameters. An empty one is left out. */
export function changed(changes) {
  const { view, parameters } = address();
  const query = `${new URLSearchParams(Object.entries({ ...parameters, ...changes }).filter(([, value]) => value))}`;
  return `#${view}${query && "?"}${query}`;
}

export const go = (changes) => location.assign(changed(changes));
/** As `go`, but Back does not return here. */
export const redirect = (changes) => location.replace(changed(changes));
/** A parameter that is a whole number, else undefined. */
export const integer = (text) => (/^-?\d{1,16}$/.test(text) ? Number(text) : undefined);
