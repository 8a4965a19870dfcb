from_conda "sysroot_linux-64=2.34" "sysroot_linux-aarch64=2.34"
