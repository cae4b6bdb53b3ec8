"""Questions about the past. The events answer them exactly, where polling the status would miss short moments."""


def levels(events, rises, falls):
    """After each event, how many servers have had an event of type `rises` and none yet of a type in `falls`."""
    members, sizes = set(), []
    for event in events:
        if event["type"] == rises:
            members.add(event["server"])
        elif event["type"] in falls:
            members.discard(event["server"])
        sizes.append(len(members))
    return sizes


def most_processes(events):
    return max(levels(events, "server_started", ["server_exited"]))


def fewest_serving(events, since="rollout_started"):
    """From the first event of the type `since`."""
    start = [event["type"] for event in events].index(since)
    return min(levels(events, "server_ready", ["server_draining", "server_stopping", "server_exited"])[start:])
