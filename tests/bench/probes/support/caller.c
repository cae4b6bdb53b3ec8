#include "caller.h"

#include "probe.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void caller_connect(caller_t *caller, const char *socket_path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", socket_path);
    caller->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    probe_require(connect(caller->fd, (struct sockaddr *)&address, sizeof address) == 0, "connect to the API");
}

void caller_connect_to_port(caller_t *caller, long port)
{
    const struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    caller->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    probe_require(connect(caller->fd, (const struct sockaddr *)&address, sizeof address) == 0, "connect to the port");
}

void caller_prepare(caller_t *caller, const char *method, const char *path, const char *body)
{
    char headers[600] = "";
    if (body[0])
        snprintf(headers, sizeof headers, "Content-Type: application/json\r\nContent-Length: %zu\r\n", strlen(body));
    if (caller->token)
        snprintf(headers + strlen(headers), sizeof headers - strlen(headers), "Authorization: Bearer %s\r\n",
                 caller->token);
    caller->request_size =
        (size_t)snprintf(caller->request, sizeof caller->request, "%s %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n%s",
                         method, path, headers, body);
    if (caller->request_size >= sizeof caller->request)
        probe_fail("a request is over %zu bytes", sizeof caller->request);
}

void caller_prepare_allocation(caller_t *caller)
{
    caller_prepare(caller, "POST", "/v1/allocations", "{\"fleet\":\"arena\"}");
}

void caller_prepare_release(caller_t *caller)
{
    char id[64], path[100];
    const char *field = strstr(caller->body, "\"id\"");
    if (!field || sscanf(field, "\"id\" : \"%63[^\"]", id) != 1)
        probe_fail("no id in %s", caller->body);
    snprintf(path, sizeof path, "/v1/allocations/%s", id);
    caller_prepare(caller, "DELETE", path, "");
}

void caller_send(caller_t *caller)
{
    const ssize_t sent = send(caller->fd, caller->request, caller->request_size, MSG_NOSIGNAL);
    probe_require(sent == (ssize_t)caller->request_size, "send a request");
}

static bool has_whole_reply(caller_t *caller)
{
    static const char length_header[] = "\r\nContent-Length:", blank_line[] = "\r\n\r\n";
    const char *end = strstr(caller->reply, blank_line);
    if (!end)
        return false;
    caller->body = end + strlen(blank_line);
    const char *length = strcasestr(caller->reply, length_header);
    return !length || strlen(caller->body) >= strtoul(length + strlen(length_header), NULL, 10);
}

int caller_receive(caller_t *caller)
{
    size_t size = 0;
    do {
        const ssize_t got = read(caller->fd, caller->reply + size, sizeof caller->reply - 1 - size);
        if (got <= 0)
            probe_fail("a reply was cut short, or is over %zu bytes", sizeof caller->reply);
        size += (size_t)got;
        caller->reply[size] = '\0';
    } while (!has_whole_reply(caller));
    return (int)strtol(caller->reply + strlen("HTTP/1.1 "), NULL, 10);
}

void caller_expect(caller_t *caller, int status)
{
    if (caller_receive(caller) != status)
        probe_fail("expected %d, and got %s", status, caller->reply);
}
