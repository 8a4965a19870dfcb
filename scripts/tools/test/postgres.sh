# Under root the server runs as nobody, and it cannot be moved once it is installed. So if the
# checkout is closed to other users, it is installed in the open and linked from here.
if [ "$(id -u)" = 0 ] && ! setpriv --reuid=65534 --regid=65534 --clear-groups test -x "$prefix"; then
    link=$prefix
    prefix=$(mktemp -d /var/tmp/ambitgate-postgres.XXXXXX)
    chmod 755 "$prefix"
    rmdir "$link"
    ln -s "$prefix" "$link"
fi
from_conda postgresql pgvector
