#!/usr/bin/env bash
# Usage: arm-root.sh FOLDER COMMAND...
# Runs COMMAND under qemu in the arm64 Debian 12 root FOLDER/root, which is made first if it is not there.
# Inside, FOLDER is /mnt, and this checkout is /srv, read-only.
#
# The mounts, the processes and qemu's binfmt_misc entry live in namespaces that end with the command.
set -euo pipefail

fail() { echo "arm-root.sh: $*" >&2; exit 1; }

# apt and useradd need every user, which `unshare` cannot map without an entry in /etc/subuid.
start_in_namespaces() {
    unshare --user bash -c 'until grep -q . /proc/self/gid_map; do sleep 0.1; done; exec "$@"' - \
        unshare --mount --pid --kill-child --mount-proc "$0" --inside "$@" &
    child=$!
    trap 'kill -KILL "$child"' INT TERM HUP
    while [ "/proc/$child/ns/user" -ef /proc/self/ns/user ]; do sleep 0.1; done
    cat /proc/self/uid_map >"/proc/$child/uid_map"
    cat /proc/self/gid_map >"/proc/$child/gid_map"
    wait "$child"
}

make_root() {
    local sources
    # shellcheck disable=SC2016 # apt's own variables
    sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | grep ' bookworm' | sort -u) ||
        fail "apt knows no source of Debian 12 here. Add one, and run apt-get update."
    rm -rf "$root.new"
    mmdebstrap --mode=root --architectures=arm64 --variant=apt --include=python3,systemd,ca-certificates \
        --skip=check/qemu --aptopt="$(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date Acquire::http)" \
        bookworm "$root.new" - <<<"$sources" >&2
    mv -T "$root.new" "$root"
}

# qemu 7 passes on the host's /proc/cpuinfo, and ONNX Runtime crashes on finding no Arm core there.
describe_cores() {
    local core
    for core in $(seq 0 $(($(nproc --all) - 1))); do
        printf '%s\t: %s\n' processor "$core" \
            Features "fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp" \
            "CPU implementer" 0x41 "CPU architecture" 8 "CPU variant" 0x4 "CPU part" 0xd0b "CPU revision" 1
        echo
    done
}

if [ "${1:-}" != --inside ]; then
    [ $# -ge 2 ] || fail "Usage: arm-root.sh FOLDER COMMAND..."
    [ "$(id -u)" -eq 0 ] || fail "This needs root."
    start_in_namespaces "$@"
    exit
fi

folder=$(realpath -m -- "$2")
root=$folder/root
shift 2
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc || fail "This needs Linux 6.7 or later, with binfmt_misc."
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
export QEMU_CPU=cortex-a76 # a Raspberry Pi 5's
mkdir -p "$folder"
[ -d "$root" ] || make_root

mount --rbind /dev "$root/dev"
mount --rbind /sys "$root/sys"
mount -t proc proc "$root/proc"
describe_cores >"$folder/cpuinfo"
mount --bind "$folder/cpuinfo" "$root/proc/cpuinfo"
mount --bind "$folder" "$root/mnt"
mount --bind -o ro "$(dirname "$0")/.." "$root/srv"
# pip and the downloads get this machine's mirrors, proxy and certificates, and nothing else of its environment.
cp "${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}" "$root/etc/pip-certificates.crt"
index=${PIP_INDEX_URL:-$(python3 -m pip config get global.index-url 2>/dev/null || true)}
hub=()
for name in HF_ENDPOINT HF_HUB_DISABLE_XET HF_HUB_DOWNLOAD_TIMEOUT HF_HUB_ETAG_TIMEOUT; do
    [ -z "${!name:-}" ] || hub+=("$name=${!name}")
done
env -i QEMU_CPU="$QEMU_CPU" PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 \
    PIP_CERT=/etc/pip-certificates.crt ${index:+"PIP_INDEX_URL=$index"} ${https_proxy:+"https_proxy=$https_proxy"} \
    SSL_CERT_FILE=/etc/pip-certificates.crt "${hub[@]}" chroot "$root" "$@"
