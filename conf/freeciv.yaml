# Freeciv 3, from Debian's freeciv-server. Try it with `paddock run -c conf/freeciv.yaml`.
# It refuses to run as root: if the supervisor does, add `user: games`.
fleets:
  freeciv:
    # It stays off the metaserver unless --meta is given.
    command: [freeciv-server, --port, $PADDOCK_PORT, --Announce, none, --saves, $PADDOCK_DATA_DIR]
    count: 2
    sdk: none
    env:
      HOME: $PADDOCK_DATA_DIR
    ready:
      # It accepts connections well before it has loaded its rules, so the port alone is too early.
      log: Now accepting new client connections
      port: game
    stop:
      command: quit
