#!/bin/sh
# Installs Tripmark on a device, or upgrades it. `tripmark provision` then sets up the service.
set -eu

usage() {
    cat <<'END'
Usage: sudo sh install.sh [--wheels DIR] [--extra NAME] [--python FILE] [--root DIR]

  --wheels DIR   Install from this folder of wheels, with no network. By default Tripmark comes from the
                 source folder that holds this script, and what it needs from pip's index.
  --extra NAME   onnx, tensorrt, onnx,tensorrt, monitor or none. By default tensorrt if Python has TensorRT, and
                 onnx unless it has an ONNX Runtime, which is never replaced.
  --python FILE  By default /usr/bin/python3, the one that JetPack's TensorRT is for.
  --root DIR     For a trial: install under DIR, and leave services alone.
END
}

refuse() {
    printf 'install.sh: %s\n' "$1" >&2
    exit "${2:-2}"
}

has() {
    ORT_DISABLE_TELEMETRY=1 "$python" -I -c "import importlib.util as u; exit(not u.find_spec('$1'))"
}

wheels='' extra='' python=/usr/bin/python3 root=''
while [ $# -gt 0 ]; do
    case $1 in
    -h | --help) usage && exit ;;
    --wheels | --extra | --python | --root) [ -n "${2:-}" ] || refuse "$1 needs a value" ;;
    *) refuse "unknown option $1; see --help" ;;
    esac
    case $1 in
    --wheels) wheels=$2 ;;
    --extra) extra=$2 ;;
    --python) python=$2 ;;
    --root) root=$(realpath -m -- "$2") ;;
    esac
    shift 2
done

[ -n "$root" ] || [ "$(id -u)" = 0 ] || refuse "run this with sudo, or try it with --root"
"$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    refuse "$python is not Python 3.10 or later; see --python"
has ensurepip || refuse "$python cannot make an environment; run: sudo apt install python3-venv"
case $extra in
'')
    has onnxruntime || extra=onnx
    ! has tensorrt || extra=${extra:+$extra,}tensorrt
    ;;
none) extra='' ;;
onnx | tensorrt | onnx,tensorrt | monitor | tensorrt,onnx) ;;
*) refuse "--extra must be onnx, tensorrt, onnx,tensorrt, monitor or none" ;;
esac

if [ -n "$wheels" ]; then
    set -- "$wheels"/tripmark-*.whl
    [ -f "$1" ] || refuse "$wheels holds no wheel of Tripmark"
    [ $# = 1 ] || refuse "$wheels holds several wheels of Tripmark; keep one"
    package=$(realpath -- "$1")
    # pip reads its settings from the environment and from files, and those may name more places.
    set -- --isolated install --no-index --find-links "$(dirname -- "$package")"
else
    package=$(dirname -- "$(dirname -- "$(realpath -- "$0")")")
    [ -f "$package/pyproject.toml" ] || refuse "this script is not in Tripmark's source folder; see --wheels"
    set -- install
fi

umask 022 # The agent and `tripmark status` run as other users.
home=$root/opt/tripmark
[ -x "$home/bin/pip" ] || "$python" -I -m venv --system-site-packages "$home"
PATH=$PATH:/usr/local/cuda/bin # For pycuda, which is compiled.
set -- "$home/bin/python" -I -m pip --disable-pip-version-check "$@"
"$@" "$package${extra:+[$extra]}" || refuse "pip could not install Tripmark; its reason is above" 3
# pip leaves a wheel alone if its version is installed, even if the content differs.
[ -z "$wheels" ] || "$@" --quiet --force-reinstall --no-deps "$package"
"$home/bin/tripmark" --version

mkdir -p "$root/usr/local/bin"
ln -sfn "$home/bin/tripmark" "$root/usr/local/bin/tripmark"
if [ -z "$root" ] && [ -f /etc/systemd/system/tripmark.service ]; then
    systemctl try-restart tripmark.service
    echo "Upgraded. Check the device with: sudo tripmark doctor"
else
    echo "Installed. Next: sudo tripmark provision RELEASE --pub publisher.pub"
fi
