/* Everything that happens goes to the event ring and the log, in the same words. */
#include "daemon/parts.h"

#include "api/events.h"
#include "base/log.h"
#include "base/text.h"

#include <stdarg.h>

/* A busy host makes thousands of allocations a second, which would flood the journal. */
static log_level_t level_of(const note_t *note)
{
    if (note->is_trouble)
        return LOG_LEVEL_WARNING;
    return note->allocation ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO;
}

void announce_note(void *context, const note_t *note)
{
    daemon_t *daemon = context;
    const server_t *server = note->server;
    const log_fields_t fields = {
        .fleet = note->fleet->saved.name,
        .server = server ? server->id : NULL,
        .allocation = note->allocation ? note->allocation->saved.id : NULL,
        .event = note_type_name(note->type),
    };
    paddock_board_event_t event = {.index = server ? server->saved.index : 0};
    text_copy(event.type, sizeof event.type, fields.event);
    text_copy(event.fleet, sizeof event.fleet, fields.fleet);
    text_copy(event.server, sizeof event.server, server ? server->id : "");
    text_copy(event.allocation, sizeof event.allocation, fields.allocation ? fields.allocation : "");
    text_copy(event.message, sizeof event.message, note->message);
    board_add_event(daemon->board, &event);
    event_streams_wake(daemon->api.streams);
    measure_note(observe_measures(note->fleet), note);

    const log_level_t level = level_of(note);
    if (level != LOG_LEVEL_DEBUG || log_debug_enabled)
        log_with(level, &fields, "%s: %s%s%s", server ? server->id : fields.fleet, note->message,
                 fields.allocation ? ", allocation " : "", event.allocation);
    if (server && note->type == NOTE_SERVER_READY)
        survey_note_ready(server);
    if (note->type == NOTE_ALLOCATED)
        launch_note_allocation(daemon, note->fleet);
}

void announce_host(daemon_t *daemon, const char *type, bool is_trouble, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    paddock_board_event_t event = {0};
    text_copy(event.type, sizeof event.type, type);
    text_copy(event.message, sizeof event.message, message);
    board_add_event(daemon->board, &event);
    event_streams_wake(daemon->api.streams);
    log_with(is_trouble ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, &(log_fields_t){.event = type}, "%s", message);
}
