from_conda go-nocgo
