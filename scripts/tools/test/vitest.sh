from_npm vitest@5.1.2
