// Prints a line for each Unicode property that RegExp knows: its names, a colon, and the first and
// last character of each of its ranges. Each is given in base 36, as the distance from the one before.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const propertyAliases = require("unicode-property-aliases-ecmascript");
const valueAliases = require("unicode-property-value-aliases-ecmascript");

const namesOf = new Map(["Any", "ASCII", "Assigned"].map((name) => [name, new Set([name])]));
function addAliases(prefix, aliases) {
  for (const [alias, name] of aliases) {
    namesOf.set(prefix + name, (namesOf.get(prefix + name) ?? new Set([prefix + name])).add(prefix + alias));
  }
}
addAliases("", [...propertyAliases].filter(([, name]) => !valueAliases.has(name)));
addAliases("gc=", valueAliases.get("General_Category"));
addAliases("sc=", valueAliases.get("Script"));
addAliases("scx=", valueAliases.get("Script_Extensions"));

// The two halves of the surrogates are kept apart, so that none of them form a pair.
const blocks = [[0, 0xdbff], [0xdc00, 0x10ffff]].map(([first, last]) =>
  Array.from({ length: last - first + 1 }, (_, i) => String.fromCodePoint(first + i)).join(""));

const namesByRanges = new Map();
for (const [property, names] of namesOf) {
  let runs;
  try {
    runs = new RegExp(`\\p{${property}}+`, "gu");
  } catch {
    continue; // the list of names is newer than this Node.js
  }
  const ends = [];
  for (const [run] of blocks.flatMap((block) => [...block.matchAll(runs)])) {
    const first = run.codePointAt(0);
    if (ends.at(-1) === first - 1) ends.pop();
    else ends.push(first);
    ends.push([...run.slice(-2)].at(-1).codePointAt(0));
  }
  const ranges = ends.map((end, i) => (end - (ends[i - 1] ?? 0)).toString(36)).join(" ");
  namesByRanges.set(ranges, [...(namesByRanges.get(ranges) ?? []), ...names]);
}
for (const [ranges, names] of namesByRanges) console.log(`${names.join(" ")}:${ranges}`);
