from_conda "gcc_impl_linux-64=14" "sysroot_linux-64=2.17"
# conda's specs would have all that is linked look for its libraries in this folder.
rm "$prefix"/lib/gcc/*/*/specs
