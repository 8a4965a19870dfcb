from_conda wrk
