# The least that runs: two processes, each with a port of its own. `sleep` stands in for a game.
# Try it with `paddock run -c conf/minimal.yaml`.
fleets:
  hello:
    command: sleep infinity
    count: 2
    sdk: none
