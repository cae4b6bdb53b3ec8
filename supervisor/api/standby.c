/* A hint from upstream that a fleet will need a larger buffer for a while. */
#include "api/routes.h"

#include "base/clock.h"
#include "http/json.h"

enum {
    DEFAULT_HINT_MS = 10 * 60 * 1000,
    MAX_HINT_MS = 24 * 60 * 60 * 1000,
};

void route_hint_standby(http_request_t *request, void *context)
{
    const api_t *api = context;
    const json_t *body = http_body_object(request, (const char *const[]){"standby", "for_ms", NULL});
    if (!body)
        return;
    const char *name = http_parameter(request, "name");
    fleet_t *fleet = core_find_fleet(api->core, name);
    int64_t slots = 0, for_ms = DEFAULT_HINT_MS;
    problem_t problem;
    if (json_read_integer(body, "standby", FIELD_REQUIRED, 0, (int64_t)SPEC_MAX_SERVERS * SPEC_MAX_SLOTS, &slots,
                          &problem) < 0 ||
        json_read_integer(body, "for_ms", FIELD_OPTIONAL, 1, MAX_HINT_MS, &for_ms, &problem) < 0) {
        http_reply_invalid(request, &problem);
    } else if (!fleet) {
        http_reply_error(request, 404, "unknown_fleet", "there is no fleet \"%.100s\"", name);
    } else if (!fleet->spec->scales) {
        http_reply_error(request, 409, "refused", "fleet %s has a fixed `count`; give it `standby` and `max`", name);
    } else {
        core_hint_standby(api->core, fleet, (uint32_t)slots, for_ms, clock_monotonic_ms());
        http_reply_json(request, 200,
                        json_pack("{s:s, s:I, s:I}", "fleet", name, "standby", (json_int_t)slots, "until_unix_ms",
                                  (json_int_t)(fleet->saved.hint_until_ms + api->host->unix_offset_ms)));
    }
}
