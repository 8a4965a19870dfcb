from_pypi "py-rattler==0.30.*"
