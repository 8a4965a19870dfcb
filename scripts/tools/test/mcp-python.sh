from_pypi "mcp==2.4.*"
