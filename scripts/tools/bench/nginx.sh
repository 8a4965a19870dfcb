from_conda nginx
