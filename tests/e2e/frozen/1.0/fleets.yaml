# What ran when the objects beside this file were saved.
arena:
  command: [/bin/sh, -c, exec puppet 'on released nothing']
  workdir: /
  count: 1
  version: "1.4"
  slots: 2
  seats: 4
  ports: [game, query]
  counters: {players: 8, rooms: 2}
  lists: {names: 3, maps: 1}
  labels: {mode: duel}
world:
  command: [/bin/sh, -c, exec puppet]
  workdir: /
  count: 1
  persistent: true
