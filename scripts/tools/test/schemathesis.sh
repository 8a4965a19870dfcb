from_pypi "schemathesis==4.32.*"
