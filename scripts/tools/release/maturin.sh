from_pypi "maturin==1.16.*" "auditwheel==6.8.*"
