# shellcheck shell=bash
# The pinned compilers and the emulator that release and the checks share. They source this file
# from the top of the checkout.

checkout=$PWD
tools=${AMBITGATE_TEST_TOOLS:-$checkout/.tools}
host=$(uname -m)

# Makes cargo able to build for a target, in a folder apart from the everyday build's.
use_toolchain() {
    local target=$1
    "$checkout/scripts/install" rust
    export PATH=$tools/rust/bin:$PATH CARGO_TARGET_DIR=$checkout/target/cross
    use_gcc "$host"
    [[ $target != *-linux-gnu ]] || use_gcc "${target%%-*}"
    [ -d "$tools/rust/lib/rustlib/$target" ] || build_std "$target"
}

# These compilers link to glibc 2.17, which is what makes a wheel manylinux2014.
use_gcc() {
    local bin=$tools/gcc-$1/bin/$1-conda-linux-gnu target=$1_unknown_linux_gnu
    "$checkout/scripts/install" "gcc-$1"
    export "CC_$target=$bin-gcc" "AR_$target=$bin-ar" "CARGO_TARGET_${target^^}_LINKER=$bin-gcc"
}

# conda-forge does not have every target's standard library for every Rust, but it has the source.
build_std() (
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
    cargo init --quiet --lib --vcs none --name empty
    RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Cembed-bitcode=yes CARGO_TARGET_DIR=target \
        cargo build --release --target "$1" -Zbuild-std=std,panic_unwind,test
    mkdir -p "$1/lib"
    rm "target/$1"/release/deps/libempty-*
    cp "target/$1"/release/deps/*.{rlib,rmeta} "$1/lib"
    mv "$1" "$tools/rust/lib/rustlib"
)

# Runs a command that may start programs of an architecture, which may start more of them. For
# another machine's, the kernel is told of qemu in a namespace of our own. That needs Linux 6.7.
on() {
    [ "$1" != "$host" ] || { "${@:2}"; return; }
    [ "$1" = aarch64 ] || { echo "$1 programs cannot be run on $host" >&2; return 1; }
    "$checkout/scripts/install" qemu gcc-aarch64
    # The start of an ELF header: 64 bits, little-endian, an executable or a library, AArch64.
    local magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
    local mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
    # shellcheck disable=SC2016
    unshare --user --map-root-user --mount sh -ec '
        mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
        printf %s "$0" > /proc/sys/fs/binfmt_misc/register
        exec "$@"' ":aarch64:M::$magic:$mask:$tools/qemu/aarch64:" "${@:2}"
}
