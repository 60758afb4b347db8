// Prints a tool for each of Zod's types, with inputs that Zod accepts and inputs that it refuses.
// The argument is the folder of the package.
const assert = require("node:assert");
const z = require(process.argv[2]);

const uuid = (version) => `123e4567-e89b-${version}2d3-a456-426614174000`;
const tree = z.object({ name: z.string(), get children() { return z.array(tree).optional(); } });

// Each row is a type, its valid values and its invalid values.
const rows = [
  [() => z.string().min(2).max(3), ["ab"], ["a", "abcd", 1]],
  [() => z.string().includes("a.").startsWith("b").endsWith("$"), ["ba.$"], ["bax$", "a.$"]],
  [() => z.string().lowercase(), ["é1a"], ["aB"]],
  [() => z.string().uppercase(), ["A1"], ["aB"]],
  [() => z.string().regex(/^(?=.*\d)(?<first>[a-z])\S*\k<first>$/), ["a1a"], ["a1b", "aba", "a1\u00a0a"]],
  [() => z.email(), ["ann.o'lee+x@mail.example.com"], [".a@example.com", "a..b@example.com", "a@b", "a@example.com\n"]],
  [() => z.email({ pattern: z.regexes.html5Email }), ["a@b"], ["a b@c"]],
  [() => z.email({ pattern: z.regexes.rfc5322Email }), ["a@example.com"], ["a@b"]],
  [() => z.email({ pattern: z.regexes.unicodeEmail }), ["zoë@bücher.de"], ["zoë"]],
  [() => z.guid(), [uuid(9)], ["123e4567"]],
  [() => z.uuid(), [uuid(1)], [uuid(9)]],
  [() => z.uuidv4(), [uuid(4)], [uuid(1)]],
  [() => z.uuidv6(), [uuid(6)], [uuid(4)]],
  [() => z.uuidv7(), [uuid(7)], [uuid(4)]],
  [() => z.url(), ["https://example.com/é?q=1#a", "mailto:a@example.com"], ["example.com"]],
  [() => z.httpUrl(), ["https://example.com"], ["/page"]],
  [() => z.hostname(), ["a-b.example.com"], ["-a.com", "a".repeat(64)]],
  [() => z.emoji(), ["😀", "👩‍👩‍👧", "🇫🇷"], ["a", "😀a"]],
  [() => z.nanoid(), ["V1StGXR8_Z5jdHi6B-myT"], ["short"]],
  [() => z.cuid(), ["cjld2cjxh0000qzrmn831i7rn"], ["xjld2cjxh", "c jld2cjxh"]],
  [() => z.cuid2(), ["tz4a98xxat96iws9zmbrgj3a"], ["TZ-4"]],
  [() => z.ulid(), ["01ARZ3NDEKTSV4RRFFQ69G5FAV"], ["01ARZ3NDEKTSV4RRFFQ69G5FAU"]],
  [() => z.xid(), ["9m4e2mr0ui3e8a215n4g"], ["9m4e2mr0ui3e8a215n4z"]],
  [() => z.ksuid(), ["0ujtsYcgvSTl8PAuAdqWYSMnLOv"], ["0ujts"]],
  [() => z.ipv4(), ["192.0.2.1"], ["256.0.0.1"]],
  [() => z.ipv6(), ["2001:db8::1"], ["2001:db8::g"]],
  [() => z.cidrv4(), ["192.0.2.0/24"], ["192.0.2.0/33"]],
  [() => z.cidrv6(), ["2001:db8:0:0:0:0:0:0/32"], ["::/129"]],
  [() => z.mac(), ["00:1A:2B:3C:4D:5E"], ["00:1A"]],
  [() => z.base64(), ["", "aGk="], ["aGk", "a!=="]],
  [() => z.base64url(), ["aGk"], ["a+k"]],
  [() => z.hex(), ["0aF"], ["0g"]],
  [() => z.hash("md5"), ["0".repeat(32)], ["0".repeat(31)]],
  [() => z.e164(), ["+14155550123"], ["4155550123"]],
  [() => z.jwt(), ["eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.e30.c2ln"], ["a.b.c", "e30"]],
  [() => z.stringFormat("sku", /^SKU-\d+$/), ["SKU-1"], ["SKU-"]],
  [() => z.iso.date(), ["2028-02-29"], ["2027-02-29"]],
  [() => z.iso.time(), ["09:30", "09:30:00.5"], ["24:00", "09:30:00Z"]],
  [() => z.iso.datetime(), ["2027-01-31T09:30:00Z"], ["2027-01-31T09:30:00", "2027-02-30T09:30:00Z"]],
  [() => z.iso.datetime({ offset: true }), ["2027-01-31T09:30:00+01:00"], ["2027-01-31"]],
  [() => z.iso.datetime({ local: true }), ["2027-01-31T09:30", "2027-01-31T09:30:00"], ["2027-01-31 09:30"]],
  [() => z.iso.datetime({ precision: -1 }), ["2027-01-31T09:30Z"], ["2027-01-31T09:30:00Z"]],
  [() => z.iso.duration(), ["P1DT2H", "PT1.5S", "P2W"], ["P", "P1W2D"]],
  [() => z.templateLiteral(["#", z.int(), z.enum(["px", "em"])]), ["#12px"], ["#12pt"]],
  [() => z.stringbool(), ["true"], [1]],
  [() => z.number().positive().lt(100).multipleOf(0.01), [19.99], [0, 100, 0.001, "1"]],
  [() => z.int(), [2 ** 53 - 1], [2 ** 53, 1.5]],
  [() => z.int32(), [-(2 ** 31)], [2 ** 31]],
  [() => z.uint32(), [2 ** 32 - 1], [-1]],
  [() => z.float32(), [1.5], [1e39]],
  [() => z.float64(), [1e308], ["1"]],
  [() => z.boolean(), [false], ["false"]],
  [() => z.null(), [null], [0]],
  [() => z.any(), [{}], []],
  [() => z.unknown(), [[]], []],
  [() => z.never(), [], [1]],
  [() => z.json(), [{ a: [1, null] }], []],
  [() => z.file(), [], [1]],
  [() => z.literal(["a", 1]), ["a", 1], ["b"]],
  [() => z.enum(["a", "b"]).nullable(), ["a", null], ["A"]],
  [() => z.nativeEnum({ A: 1 }), [1], [2]],
  [() => z.keyof(z.object({ a: z.null() })), ["a"], ["b"]],
  [() => z.array(z.email()).min(1), [["a@example.com"]], [[], ["a"]]],
  [() => z.tuple([z.string(), z.int()], z.boolean()), [["a", 1, true]], [[1, 1], ["a", 1, "b"]]],
  [() => z.object({ a: z.int(), b: z.optional(z.int()) }), [{ a: 1 }], [{}, { a: 1, b: null }]],
  [() => z.strictObject({ a: z.nullish(z.int()) }), [{ a: null }], [{ b: 1 }]],
  [() => z.looseObject({ a: z.int().default(1) }), [{ b: 1 }], [{ a: "1" }]],
  [() => z.record(z.email(), z.int()), [{ "a@example.com": 1 }], [{ a: 1 }, { "a@example.com": "1" }]],
  [() => z.partialRecord(z.enum(["a", "b"]), z.int()), [{ a: 1 }], [{ c: 1 }]],
  [() => z.nullable(z.union([z.email(), z.int()])), ["a@example.com", 1, null], ["a"]],
  [() => z.discriminatedUnion("k", [z.object({ k: z.literal("a"), n: z.int() }), z.object({ k: z.literal("b") })]), [{ k: "b" }], [{ k: "a" }]],
  [() => z.intersection(z.object({ a: z.int() }), z.object({ b: z.int() })), [{ a: 1, b: 1 }], [{ a: 1 }]],
  [() => z.lazy(() => tree), [{ name: "a", children: [{ name: "b" }] }], [{ name: "a", children: [{}] }]],
  [() => z.readonly(z.pipe(z.string(), z.transform((text) => text.length))), ["a"], [1]],
];
if (z.xor) {
  rows.push(
    [() => z.xor([z.int().min(5), z.int().max(10)]), [1, 11], [7]],
    [() => z.looseRecord(z.string().regex(/^a/), z.int()), [{ a: 1, b: "x" }], [{ a: "x" }]],
    [() => z.creditCard(), ["4242 4242 4242 4242"], ["4242"]],
    [() => z.iban(), ["DE89370400440532013000"], ["DE00370400440532013000"]],
    [() => z.currencyCode(), ["EUR"], ["EUX"]],
  );
}

// Every type that takes no argument and has a JSON Schema must have a row.
for (const [prefix, module] of [["z.", z], ["z.iso.", z.iso]]) {
  for (const [name, make] of Object.entries(module).filter(([name]) => /^[a-z](?!.*Async)/.test(name))) {
    try {
      if (!(make() instanceof z.ZodType) || "innerType" in make().def) continue;
      z.toJSONSchema(make());
    } catch {
      continue;
    }
    assert(rows.some(([type]) => String(type).includes(prefix + name + "(")), `${prefix}${name} has no row`);
  }
}

const tools = [];
for (const [type, valid, invalid] of rows) {
  const input = z.object({ v: type() });
  for (const v of valid) assert(input.safeParse({ v }).success, `${type} refuses ${JSON.stringify(v)}`);
  for (const v of invalid) assert(!input.safeParse({ v }).success, `${type} accepts ${JSON.stringify(v)}`);
  // The older targets are tried where they are spelled differently. OpenAPI 3.0 cannot state the others.
  const targets = ["draft-2020-12"];
  if (/tuple|lazy|positive/.test(type)) targets.push("draft-7", "draft-4");
  if (/null|positive/.test(type)) targets.push("openapi-3.0");
  for (const target of targets) {
    tools.push({
      description: `${type} for ${target}`,
      needsAdapting: target !== "draft-2020-12" && /tuple|positive/.test(type),
      schema: z.toJSONSchema(input, { io: "input", target }),
      valid: valid.map((v) => ({ v })),
      invalid: invalid.map((v) => ({ v })),
    });
  }
}
console.log(JSON.stringify(tools));
