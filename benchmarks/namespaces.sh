#!/usr/bin/env bash
# One run over TLS, with the driver, the scheduler and two workers each in a network namespace of
# its own, and the workers blind to the user's files. Needs Linux, root, iproute2 and openssl.
#
#     sudo env PATH="$PATH" benchmarks/namespaces.sh
set -euo pipefail
name="harness$$"
folder="$(mktemp -d)"
started=()
finish() {
    kill "${started[@]}" 2>/dev/null || true
    wait
    for host in switch driver scheduler worker1 worker2; do ip netns del "$name-$host" || true; done
    rm -rf "$folder"
}
trap finish EXIT

ip netns add "$name-switch"
ip -n "$name-switch" link add bridge type bridge
ip -n "$name-switch" link set dev bridge up
number=1
for host in driver scheduler worker1 worker2; do
    ip netns add "$name-$host"
    ip -n "$name-switch" link add "$host" type veth peer name eth0 netns "$name-$host"
    ip -n "$name-switch" link set "$host" master bridge up
    ip -n "$name-$host" address add "192.0.2.$((number++))/24" dev eth0
    ip -n "$name-$host" link set eth0 up
    ip -n "$name-$host" link set lo up
    mkdir "$folder/$host"
done

openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=harness -keyout "$folder/key" -out "$folder/cert" 2>/dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$folder/cert"
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$folder/key" "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$folder/cert"
done

start() {  # on a host, with the driver's folder hidden under an empty one
    local host="$1"
    shift
    (cd "$folder/$host" && exec ip netns exec "$name-$host" \
        sh -c 'mount -t tmpfs none "$0" && exec "$@"' "$folder/driver" "$@" >log 2>&1) &
    started+=($!)
}
start scheduler dask scheduler --host 192.0.2.2 --protocol tls --port 8786 --dashboard-address 127.0.0.1:0
start worker1 dask worker tls://192.0.2.2:8786 --host 192.0.2.3 --nthreads 1 --dashboard-address 127.0.0.1:0
start worker2 dask worker tls://192.0.2.2:8786 --host 192.0.2.4 --nthreads 1 --dashboard-address 127.0.0.1:0

cd "$folder/driver"
echo 'def middle(y): return sorted(y)[len(y) // 2]' >helper.py
cat >mine.py <<'PYTHON'
import harness

@harness.method
def mine(y, horizon, period):
    import helper
    return [helper.middle(y[-period:])] * horizon
PYTHON
on_driver() { ip netns exec "$name-driver" "$@"; }
on_driver harness run m3 -m ets -m mine.py --scheduler tls://192.0.2.2:8786 --out remote >/dev/null
on_driver harness run m3 -m ets -m mine.py --workers 0 --out local --quiet >/dev/null
python -c '
import harness
remote, local = (harness.load(folder).forecasts for folder in ("remote", "local"))
assert remote.equals(local)
print(f"All {len(remote):,} forecast values equal those made in one process.")'
