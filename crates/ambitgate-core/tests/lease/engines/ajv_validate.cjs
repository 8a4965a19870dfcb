// Reads [{schema, documents}], and prints for each document the paths at which Ajv objects.
const Ajv = require(process.argv[2]);
const jobs = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const answers = jobs.map(({ schema, documents }) => {
  const validate = new Ajv({ allErrors: true, strict: true }).compile(schema);
  const paths = () => validate.errors.map((error) => error.instancePath || "/");
  return documents.map((document) => (validate(document) ? [] : [...new Set(paths())]));
});
console.log(JSON.stringify(answers));
