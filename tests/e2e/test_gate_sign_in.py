def test_a_player_signs_in(gates):
    player = gates.start().player("ann")
    assert player.get("/v1/characters").body["characters"] == []
    stream = player.stream()
    stream.socket.send("x")
    assert stream.next() == {"type": "pong"}
