# Debian's PgBouncer, unpacked with the libraries that this system lacks. Nothing is installed.
# conda-forge has none.
needed() {
    apt-get install --simulate --no-install-recommends --reinstall pgbouncer |
        awk '$1 == "Inst" && $2 ~ /^(pgbouncer|lib)/ && $2 !~ /perl/ { print $2 }' | grep .
}
needed > /dev/null 2>&1 || apt-get update > /dev/null
(
    cd "$prefix"
    needed | xargs apt-get download --quiet > apt.log 2>&1
    for package in *.deb; do dpkg-deb --extract "$package" . && rm "$package"; done
)
