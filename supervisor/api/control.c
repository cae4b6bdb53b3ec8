/* The admin's routes. */
#include "api/routes.h"

#include "base/clock.h"
#include "base/duration.h"
#include "http/json.h"

#include <limits.h>

enum {
    MAX_TARGET_BYTES = 256
};

void route_reload(http_request_t *request, void *context)
{
    const api_t *api = context;
    if (!http_body_object(request, (const char *const[]){NULL}))
        return;
    json_t *lines = json_array();
    if (api->services->reload(api->context, lines) == 0) {
        http_reply_json(request, 200, json_pack("{s:o}", "changes", lines));
        return;
    }
    json_t *body = json_error_object("invalid_configuration", "the configuration was refused, and nothing has changed");
    json_object_set_new(body, "problems", lines);
    http_reply_json(request, 422, body);
}

static int read_command(const json_t *body, command_t *command, const char **target, problem_t *problem)
{
    bool host = false;
    if (json_read_text(body, "target", FIELD_OPTIONAL, MAX_TARGET_BYTES, target, problem) < 0 ||
        json_read_bool(body, "host", FIELD_OPTIONAL, &host, problem) < 0 ||
        json_read_bool(body, "now", FIELD_OPTIONAL, &command->now, problem) < 0)
        return -1;
    const int has_deadline =
        json_read_integer(body, "deadline_ms", FIELD_OPTIONAL, 0, DURATION_MAX_MS, &command->deadline_ms, problem);
    if (has_deadline < 0)
        return -1;
    command->now |= has_deadline && !command->deadline_ms;
    if (host == (*target != NULL))
        return problem_set(problem, "give either \"target\" (a fleet, a server or FLEET/INDEX) or \"host\": true");
    return 0;
}

static void carry_out(const api_t *api, http_request_t *request, const command_t *command)
{
    const target_t *target = &command->target;
    const bool has_process = target->server && !target->server->has_exited;
    json_t *answer = json_pack("{s:s*, s:s*}", "fleet", target->fleet ? target->fleet->saved.name : NULL, "server",
                               has_process ? target->server->id : NULL);
    problem_t outcome;
    if (core_command(api->core, command, clock_monotonic_ms(), &outcome) < 0) {
        json_decref(answer);
        http_reply_error(request, 409, "refused", "%s", outcome.text);
        return;
    }
    api->services->record_command(api->context, outcome.text);
    json_object_set_new(answer, "message", json_printable(outcome.text));
    http_reply_json(request, 200, answer);
}

static void serve_command(const api_t *api, http_request_t *request, command_kind_t kind, const char *const *fields)
{
    const json_t *body = http_body_object(request, fields);
    if (!body)
        return;
    command_t command = {.kind = kind};
    const char *name = NULL;
    problem_t problem;
    if (read_command(body, &command, &name, &problem) < 0)
        http_reply_invalid(request, &problem);
    else if (name && !core_find_target(api->core, name, &command.target))
        http_reply_error(request, 404, "unknown_target", "there is no fleet or running server \"%s\"", name);
    else
        carry_out(api, request, &command);
}

void route_stop(http_request_t *request, void *context)
{
    serve_command(context, request, COMMAND_STOP, (const char *const[]){"target", "host", "now", "deadline_ms", NULL});
}

void route_start(http_request_t *request, void *context)
{
    serve_command(context, request, COMMAND_START, (const char *const[]){"target", "host", NULL});
}

void route_restart(http_request_t *request, void *context)
{
    serve_command(context, request, COMMAND_RESTART, (const char *const[]){"target", "host", "now", NULL});
}

void route_drain(http_request_t *request, void *context)
{
    serve_command(context, request, COMMAND_DRAIN, (const char *const[]){"target", "host", "deadline_ms", NULL});
}

void route_undrain(http_request_t *request, void *context)
{
    serve_command(context, request, COMMAND_UNDRAIN, (const char *const[]){"target", "host", NULL});
}

void route_console(http_request_t *request, void *context)
{
    const api_t *api = context;
    const json_t *body = http_body_object(request, (const char *const[]){"server", "text", NULL});
    if (!body)
        return;
    const char *name, *text = "";
    target_t target;
    problem_t problem;
    if (json_read_text(body, "server", FIELD_REQUIRED, MAX_TARGET_BYTES, &name, &problem) < 0 ||
        json_read_text(body, "text", FIELD_OPTIONAL, PIPE_BUF - 1, &text, &problem) < 0)
        http_reply_invalid(request, &problem);
    else if (!core_find_target(api->core, name, &target) || !target.server || target.server->has_exited)
        http_reply_error(request, 404, "unknown_target", "there is no running server \"%s\"", name);
    else if (api->services->console(api->context, target.server, text, &problem) < 0)
        http_reply_error(request, 409, "refused", "%s", problem.text);
    else
        http_reply_empty(request, 204);
}

void route_upgrade(http_request_t *request, void *context)
{
    const api_t *api = context;
    const json_t *body = http_body_object(request, (const char *const[]){"binary", NULL});
    if (!body)
        return;
    const char *binary = NULL;
    problem_t problem;
    if (json_read_text(body, "binary", FIELD_OPTIONAL, PATH_MAX - 1, &binary, &problem) < 0)
        http_reply_invalid(request, &problem);
    else
        api->services->upgrade(api->context, request, binary);
}
