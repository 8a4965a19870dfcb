from_conda opa
