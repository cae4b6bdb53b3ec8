# Fleets whose cells differ by what a key, or its default, implies. shapes.txt has the layout that each was given.
plain: {}
large: {slots: 256, seats: 64, ports: [a, b, c], counters: {a: 1}, lists: {a: 1000, b: 0}, label_space: 1001}
agones: {sdk: agones}
agones-seats: {sdk: agones, seats: 3, counters: {rooms: 1}, lists: {names: 2}}
gsdk: {sdk: gsdk}
none: {sdk: none}
none-counted: {sdk: none, players: {a2s: game}}
