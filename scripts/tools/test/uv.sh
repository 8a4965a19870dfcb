from_pypi uv==0.14.0
