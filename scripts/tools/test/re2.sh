from_pypi "google-re2==1.1.*"
