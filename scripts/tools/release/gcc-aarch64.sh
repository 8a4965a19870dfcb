from_conda "gcc_impl_linux-aarch64=14" "sysroot_linux-aarch64=2.17"
# conda's specs would have all that is linked look for its libraries in this folder.
rm "$prefix"/lib/gcc/*/*/specs
# Under qemu, programs find their libraries in the sysroot.
cp "$prefix"/lib/gcc/*/*/libgcc_s.so.1 "$prefix"/aarch64-conda-linux-gnu/sysroot/lib64
