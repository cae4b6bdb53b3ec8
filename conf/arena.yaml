# The sample game in sdk/examples/arena. After `make`:
#
#     build/paddock run -c conf/arena.yaml &
#     build/paddock allocate arena --player ann --player bob     # prints a port and two tickets
#     build/examples/arena-bot 127.0.0.1 PORT TICKET TICKET
fleets:
  arena:
    command: [../build/examples/arena, --score, "5"]
    standby: 2
    max: 20
    seats: 8
    counters: {players: 8}
    timeouts: {hold: 60s, reconnect: 30s}
