from_conda "qemu-execve-aarch64=10"
# A flag names the sysroot, since tests start programs with an empty environment.
cat > "$prefix/aarch64" <<'SCRIPT'
#!/bin/sh
exec "${0%/*}/bin/qemu-execve-aarch64" -L "${0%/*}/../gcc-aarch64/aarch64-conda-linux-gnu/sysroot" "$@"
SCRIPT
chmod +x "$prefix/aarch64"
