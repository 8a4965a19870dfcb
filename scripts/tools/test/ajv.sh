from_npm ajv@8
