# A Minetest 5 world, from Debian's minetest-server. Try it with `paddock run -c conf/minetest.yaml`.
# Its settings go in .minetest/minetest.conf in the data folder. It is not announced unless they say so.
fleets:
  minetest:
    # Not /usr/games/minetestserver, a wrapper that adds the system's settings and log file.
    command: >
      /usr/lib/minetest/minetestserver --gameid minetest --world $PADDOCK_DATA_DIR/world
      --port $PADDOCK_PORT --logfile ""
    count: 1
    sdk: none
    persistent: true
    ports: {game: 30000}
    env:
      HOME: $PADDOCK_DATA_DIR
    ready:
      # It prints this line even when the port is taken, so the line alone proves nothing.
      log: listening on
      port: game
    health:
      port: game
