/* What events, metrics and the list of servers ask of the daemon. */
#include "daemon/parts.h"

event_ring_t observe_event_ring(void *context)
{
    const daemon_t *daemon = context;
    return (event_ring_t){board_history(daemon->board), board_last_sequence(daemon->board)};
}

bool observe_event_after(void *context, uint64_t sequence, paddock_board_event_t *event)
{
    const daemon_t *daemon = context;
    return board_event_after(daemon->board, sequence, event);
}

fleet_measures_t *observe_measures(const fleet_t *fleet)
{
    fleet_extra_t *extra = fleet->attachment.data;
    return &extra->measures;
}

const uint64_t *observe_admission_refusals(const fleet_t *fleet)
{
    const fleet_extra_t *extra = fleet->attachment.data;
    return extra->refusals;
}

int observe_pid(const server_t *server)
{
    return process_of(server)->pid;
}

bool observe_upstream(void *context, uint32_t number, paddock_board_upstream_t *row)
{
    const daemon_t *daemon = context;
    return number < BOARD_UPSTREAMS && board_get_upstream(daemon->board, number, row);
}
