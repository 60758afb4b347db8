// Reads cases as JSON, and prints for each whether its pattern matches each text, or null if it is malformed.
import { readFileSync } from "node:fs";

// V8 also tries to start a match inside a surrogate pair, which ECMA-262 forbids. So the starts are tried here.
function matches(expression, text) {
  for (let start = 0; start <= text.length; start += text.codePointAt(start) > 0xffff ? 2 : 1) {
    expression.lastIndex = start;
    if (expression.test(text)) return true;
  }
  return false;
}

function verdicts({ Pattern, Flags, Texts }) {
  let expression;
  try {
    expression = new RegExp(Pattern, Flags + "y");
  } catch {
    return null;
  }
  return Texts.map((text) => matches(expression, text));
}

console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(verdicts)));
