from_pypi ruff mypy "py-rattler==0.30.*"
