# The oldest Python that the wheel is for, to run under qemu.
CONDA_SUBDIR=linux-aarch64 from_conda "python=3.10"
