# Debian's builds of Maven's plugins and of JUnit, unpacked for a test to serve as a repository.
wanted="libmaven-compiler-plugin-java libmaven-resources-plugin-java libsurefire-java junit4 junit5"
# shellcheck disable=SC2086
needed() {
    apt-cache depends --recurse --important $wanted | grep -E '^(lib.*-java|junit[45]?)$'
}
needed > /dev/null 2>&1 || apt-get update > /dev/null
(cd "$prefix" && needed | xargs apt-get download --quiet > apt.log 2>&1)
for package in "$prefix"/*.deb; do
    dpkg-deb --extract "$package" "$prefix"
    rm "$package"
done
