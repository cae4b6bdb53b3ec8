#include "view/event_json.h"

#include <time.h>

#include "http/json.h"

event_time_t event_format_time(int64_t unix_ms, bool utc)
{
    event_time_t time = {""};
    time_t seconds = (time_t)(unix_ms / 1000);
    struct tm parts;
    if (!(utc ? gmtime_r(&seconds, &parts) : localtime_r(&seconds, &parts)))
        return time;
    size_t used = strftime(time.text, sizeof(time.text), utc ? "%Y-%m-%dT%H:%M:%S" : "%Y-%m-%d %H:%M:%S", &parts);
    snprintf(time.text + used, sizeof(time.text) - used, ".%03d%s", (int)(unix_ms % 1000), utc ? "Z" : "");
    return time;
}

json_t *event_json(const paddock_board_event_t *event)
{
    return json_pack("{s:I,s:s,s:I,s:o,s:o,s:o,s:o,s:o,s:o}", "sequence", (json_int_t)event->sequence, "time",
                     event_format_time(event->unix_ms, true).text, "unix_ms", (json_int_t)event->unix_ms, "type",
                     json_printable(event->type), "fleet", json_optional_text(event->fleet), "server",
                     json_optional_text(event->server), "index",
                     event->server[0] ? json_integer(event->index) : json_null(), "allocation",
                     json_optional_text(event->allocation), "message", json_printable(event->message));
}

json_t *event_json_lost(uint64_t count)
{
    return json_pack("{s:s,s:o}", "type", "lost", "count", count ? json_integer((json_int_t)count) : json_null());
}
