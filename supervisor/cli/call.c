#include "cli/call.h"

#include <signal.h>

#include "cli/locate.h"
#include "cli/output.h"
#include "os/runtime_dir.h"

enum {
    TIMEOUT_MS = 60 * 1000,
    LONGEST_WAIT_MS = 24 * 3600 * 1000, /* far past what the supervisor accepts */
};

static int report_failure(int error, const char *dir, const problem_t *problem)
{
    if (error == ENOENT || error == ENOTDIR || error == ECONNREFUSED)
        return locate_report_absence(dir);
    if (error == EACCES)
        return output_fail(EXIT_FAILED, "%s; this takes root, the supervisor's user or its group", problem->text);
    return output_fail(EXIT_FAILED, "%s", problem->text);
}

static int report_refusal(const invocation_t *invocation, const http_answer_t *answer)
{
    const json_t *error = json_object_get(answer->body, "error");
    if (invocation->options[OPTION_JSON] && answer->body)
        output_json(json_incref(answer->body));
    if (call_text(error, "message")[0])
        output_note("%s (%s)", call_text(error, "message"), call_text(error, "code"));
    else if (answer->status == 413)
        output_note("the request is too large for the supervisor");
    else
        output_note("the supervisor answered with status %d", answer->status);
    call_print_lines(stderr, answer->body, "problems");
    json_decref(answer->body);
    return EXIT_FAILED;
}

static int exchange(const invocation_t *invocation, http_call_t call, json_t **body)
{
    char dir[PADDOCK_PATH_SIZE];
    char socket_path[PADDOCK_PATH_SIZE + sizeof(RUNTIME_DIR_SOCKET)];
    int status = locate_directory(invocation, dir);
    if (status != EXIT_DONE)
        return status;
    snprintf(socket_path, sizeof(socket_path), "%s/" RUNTIME_DIR_SOCKET, dir);
    call.socket_path = socket_path;

    http_answer_t answer;
    problem_t problem;
    sighandler_t usual = signal(SIGPIPE, SIG_IGN);
    int result = http_call(&call, &answer, &problem);
    signal(SIGPIPE, usual);
    if (result < 0)
        return report_failure(-result, dir, &problem);
    if (answer.status / 100 != 2)
        return report_refusal(invocation, &answer);
    *body = answer.body;
    return EXIT_DONE;
}

call_t call_post(const char *path)
{
    return (call_t){.path = path, .method = HTTP_POST, .body = json_object()};
}

void call_set(call_t *call, const char *field, json_t *value)
{
    if (json_object_set_new(call->body, field, value) < 0)
        call->bad_field = field;
}

void call_set_text(call_t *call, const char *field, const char *text)
{
    if (text)
        call_set(call, field, json_string(text));
}

int call_send(const invocation_t *invocation, call_t *call, json_t **answer)
{
    json_t *body = NULL;
    http_call_t request = {.method = call->method,
                           .path = call->path,
                           .body = call->body,
                           .timeout_ms =
                               TIMEOUT_MS + (int)(call->wait_ms < LONGEST_WAIT_MS ? call->wait_ms : LONGEST_WAIT_MS)};
    int status = call->bad_field ? output_fail(EXIT_USAGE, "the text for \"%s\" is not valid UTF-8", call->bad_field)
                                 : exchange(invocation, request, &body);
    json_decref(call->body);
    if (answer)
        *answer = body;
    else
        json_decref(body);
    return status;
}

const char *call_text(const json_t *answer, const char *field)
{
    const char *text = json_string_value(json_object_get(answer, field));
    return text ? text : "";
}

size_t call_print_lines(FILE *stream, const json_t *answer, const char *field)
{
    const json_t *lines = json_object_get(answer, field);
    for (size_t i = 0; i < json_array_size(lines); i++)
        if (json_is_string(json_array_get(lines, i)))
            output_line(stream, "%s", json_string_value(json_array_get(lines, i)));
    return json_array_size(lines);
}
