# Teeworlds 0.7, from Debian's teeworlds-server. Try it with `paddock run -c conf/teeworlds.yaml`.
fleets:
  teeworlds:
    # Each setting is one argument. `sv_register 1` would list the servers on the public master servers.
    command: [teeworlds-server, sv_port $PADDOCK_PORT, sv_register 0, sv_map dm1]
    count: 2
    sdk: none
    env:
      HOME: $PADDOCK_DATA_DIR
    ready:
      log: server name is
      port: game
    health:
      # Asks for a connection token, as a client does first. The answer repeats our own token, 70 64 63 6b.
      udp:
        port: game
        send_hex: 04 00 00 ff ff ff ff 05 70 64 63 6b
        pad_to: 520
        expect_hex: 70 64 63 6b
