#!/usr/bin/env bash
# Usage: demo.sh BUILD_FOLDER
# A tour of a temporary supervisor on loopback. It fails if any step does not turn out as told.
set -euo pipefail

build=$1
folder=$(mktemp -d -t paddock-demo-XXXXXX)
config=$folder/fleet.yaml
supervisor=
export PADDOCK_DIR=$folder/run PATH=$build:$PATH

# The first signal drains, and the second does not wait for matches.
stop_supervisor() {
    local pid=$supervisor
    supervisor=
    kill -TERM "$pid" && { kill -INT "$pid" 2>/dev/null || true; } && wait "$pid"
}

clean_up() {
    local status=$?
    [ -z "$supervisor" ] || stop_supervisor || true
    [ "$status" -eq 0 ] || cat "$folder/supervisor.log" >&2
    rm -rf "$folder"
}
trap clean_up EXIT
trap 'exit 130' HUP INT TERM

tell() {
    printf '\n# %s\n' "$*"
}

show() {
    echo "\$ $*"
    "$@"
}

# Takes a jq condition on the status.
wait_for() {
    for _ in $(seq 400); do
        [ "$(paddock status --json 2>/dev/null | jq "$1")" != true ] || return 0
        sleep 0.05
    done
    echo "demo: gave up waiting for $1" >&2
    return 1
}

write_config() {
    cat >"$config" <<YAML
host: {data_dir: data}
fleets:
  arena:
    command: ["$build/examples/echo"]
    count: $1
    counters: {players: 8}
YAML
}

# Sends one datagram on the player's socket, and requires the answer of the allocated server.
say() {
    local answer
    printf %s "$1" >&3
    answer=$(timeout 10 dd bs=2048 count=1 status=none <&3)
    printf 'player: %s\nserver: %s\n' "$1" "$answer"
    [ "$answer" = "$server [harbour] $1" ]
}

tell "A fleet of three starts."
write_config 3
show cat "$config"
echo "\$ paddock run -c $config &"
paddock run -c "$config" >"$folder/supervisor.log" 2>&1 &
supervisor=$!
wait_for '.fleets[0].ready == 3'
objects=$(readlink "$PADDOCK_DIR/board")
show paddock status

tell "A backend asks for a server, and a player talks to it over UDP."
echo "\$ paddock allocate arena --context harbour --json"
allocation=$(paddock allocate arena --context harbour --json)
echo "$allocation"
server=$(jq -r .server <<<"$allocation")
exec 3<>"/dev/udp/$(jq -r '"\(.address)/\(.port)"' <<<"$allocation")"
say hello

tell "An idle server is killed, and replaced."
victim=$(paddock status --json | jq 'first(.servers[] | select(.state == "ready")).pid')
show kill -9 "$victim"
wait_for ".fleets[0].ready == 2 and all(.servers[]; .pid != $victim)"
show paddock status

tell "The count goes from 3 to 5 in the file. The match goes on."
write_config 5
show paddock reload
wait_for '.fleets[0].ready == 4'
show paddock status
say "still here"

tell "The match ends, and its server is ready for the next."
say bye
wait_for '.fleets[0].ready == 5'
show paddock events

tell "The supervisor stops."
games=$(paddock status --json | jq '.servers[].pid')
stop_supervisor
for pid in $games; do
    [ ! -e "/proc/$pid" ] || { echo "demo: process $pid was left" >&2 && exit 1; }
done
if compgen -G "${objects%-*}-*" >&2; then
    echo "demo: shared memory was left" >&2
    exit 1
fi
echo "No process and no shared memory is left."
