/* The smallest integration: say that the server is ready, and run until told to stop. */
#include "paddock.h"

int main(void)
{
    paddock_t pd;
    if (paddock_open(&pd) < 0)
        return 1;
    paddock_ready(&pd);

    paddock_event_t event = {0};
    while (event.type != PADDOCK_EVENT_STOP)
        paddock_wait(&pd, &event, -1);
    paddock_close(&pd);
    return 0;
}
