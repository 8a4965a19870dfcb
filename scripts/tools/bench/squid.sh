# Debian's squid, unpacked with the libraries that this system lacks. Nothing is installed.
(
    cd "$prefix"
    apt-get install --simulate --no-install-recommends squid squid-common --reinstall |
        awk '$1 == "Inst" && $2 ~ /^(squid|lib)/ && $2 !~ /perl/ { print $2 }' |
        xargs apt-get download --quiet
    for package in *.deb; do dpkg-deb --extract "$package" . && rm "$package"; done
)
