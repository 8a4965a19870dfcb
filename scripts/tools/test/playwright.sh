from_pypi playwright pytest
