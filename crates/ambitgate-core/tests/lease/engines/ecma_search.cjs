// Reads {patterns, texts}, and prints for each pattern which texts ECMA-262 finds it in.
const { patterns, texts } = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const compiled = patterns.map((pattern) => new RegExp(pattern, "u"));
console.log(JSON.stringify(compiled.map((one) => texts.map((text) => one.test(text)))));
