// ajv_validate.cjs AJV SCHEMA FILE: does the job of `ambitgate validate` on JSON Lines.
const { readFileSync } = require("node:fs");
const [ajv, schema, file] = process.argv.slice(2);
const validate = new (require(ajv))({ allErrors: true }).compile(require(schema));

let [validated, rejected] = [0, 0];
for (const line of readFileSync(file, "utf8").split("\n")) {
  if (!line) continue;
  if (validate(JSON.parse(line))) {
    validated += 1;
  } else {
    rejected += 1;
    console.log(JSON.stringify(validate.errors));
  }
}
console.log(`${validated} validated, ${rejected} rejected`);
