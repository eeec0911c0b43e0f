#!/bin/sh
# Removes what install.sh and `tripmark provision` put on a device.
set -eu

usage() {
    cat <<'END'
Usage: sudo sh uninstall.sh [--purge] [--root DIR]

  --purge     Also delete the config, the device key, unsent reports, the user tripmark, and the
              installed releases, from which applications load their models.
  --root DIR  For a trial: remove what is under DIR, and leave users and services alone.
END
}

refuse() {
    printf 'uninstall.sh: %s\n' "$1" >&2
    exit 2
}

purge='' root=''
while [ $# -gt 0 ]; do
    case $1 in
    -h | --help) usage && exit ;;
    --purge) purge=yes ;;
    --root)
        [ -d "${2:-}" ] || refuse "--root needs a folder that exists"
        root=$(realpath -- "$2")
        shift
        ;;
    *) refuse "unknown option $1; see --help" ;;
    esac
    shift
done
[ -n "$root" ] || [ "$(id -u)" = 0 ] || refuse "run this with sudo"

units=$root/etc/systemd/system
managed=''
if [ -z "$root" ] && [ -d /run/systemd/system ] && [ -f "$units/tripmark.service" ]; then
    managed=yes
    systemctl stop tripmark.service
fi
rm -f "$units/tripmark.service" "$units/tripmark-identity.service" "$units"/*.wants/tripmark.service
[ -z "$managed" ] || systemctl daemon-reload

link=$root/usr/local/bin/tripmark
[ "$(readlink "$link")" != "$root/opt/tripmark/bin/tripmark" ] || rm "$link"
rm -rf "$root/opt/tripmark" "$root/var/cache/tripmark"

if [ -z "$purge" ]; then
    echo "Removed Tripmark. Its config, key, reports and releases are kept; --purge deletes them."
    exit
fi
rm -rf "$root/etc/tripmark" "$root/var/lib/tripmark" "$root/var/lib/tripmark-releases" \
    "$units/tripmark.service.d" "$units/tripmark-identity.service.d" "$root"/etc/tmpfiles.d/tripmark-*.conf
if [ -z "$root" ] && id tripmark >/dev/null 2>&1; then
    userdel tripmark
fi
echo "Removed Tripmark, and all that it kept."
