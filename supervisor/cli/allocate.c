/* allocate and release */
#include <event2/http.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/call.h"
#include "cli/output.h"
#include "cli/table.h"

static void add_ports(table_t *table, json_t *ports)
{
    char text[TABLE_CELL_BYTES] = "";
    const char *name;
    json_t *port;
    json_object_foreach (ports, name, port) {
        size_t used = strlen(text);
        snprintf(text + used, sizeof(text) - used, "%s%s=%d", used ? "," : "", name, (int)json_integer_value(port));
    }
    table_text(table, json_object_size(ports) > 1 ? text : "");
}

static int print_allocation(const json_t *allocation)
{
    static const table_column_t columns[] = {{.title = "ALLOCATION"},
                                             {.title = "SERVER"},
                                             {.title = "SLOT", .right = true},
                                             {.title = "ADDRESS"},
                                             {.title = "PORTS", .optional = true}};
    const char *address = call_text(allocation, "address");
    int port = (int)json_integer_value(json_object_get(allocation, "port"));
    table_t table;
    table_open(&table, columns, COUNT_OF(columns));
    table_text(&table, call_text(allocation, "id"));
    table_text(&table, call_text(allocation, "server"));
    table_format(&table, "%d", (int)json_integer_value(json_object_get(allocation, "slot")));
    if (port)
        table_format(&table, strchr(address, ':') ? "[%s]:%d" : "%s:%d", address, port);
    else
        table_text(&table, address);
    add_ports(&table, json_object_get(allocation, "ports"));
    return table_print(&table, stdout);
}

static int allocate(const invocation_t *invocation)
{
    call_t call = call_post("/v1/allocations");
    call_set_text(&call, "fleet", invocation->operands[0]);
    call_set_text(&call, "key", invocation->options[OPTION_KEY]);
    call_set_text(&call, "context", invocation->options[OPTION_CONTEXT]);
    json_t *allocation;
    int status = call_send(invocation, &call, &allocation);
    if (status == EXIT_DONE)
        status = invocation->options[OPTION_JSON] ? output_json(json_incref(allocation)) : print_allocation(allocation);
    json_decref(allocation);
    return status;
}

static int release(const invocation_t *invocation)
{
    const char *id = invocation->operands[0];
    char path[1024];
    char *segment = evhttp_uriencode(id, -1, 0);
    if (!segment)
        return output_fail(EXIT_FAILED, "out of memory");
    int length = snprintf(path, sizeof(path), "/v1/allocations/%s", segment);
    free(segment);
    if (length >= (int)sizeof(path))
        return output_fail(EXIT_FAILED, "\"%.60s...\" is too long to be an allocation's id", id);
    int status = call_send(invocation, &(call_t){.path = path, .method = HTTP_DELETE}, NULL);
    if (status == EXIT_DONE)
        output_line(stdout, "released %s", id);
    return status;
}

const command_t command_allocate = {
    .name = "allocate",
    .synopsis = "FLEET [--key KEY] [--context TEXT] [--json]",
    .summary = "take a slot for a match",
    .details = "Takes a free slot in the fleet, and prints the allocation's id and where players connect.",
    .options = TAKES(KEY) | TAKES(CONTEXT) | TAKES(JSON),
    .min_operands = 1,
    .max_operands = 1,
    .run = allocate,
};

const command_t command_release = {
    .name = "release",
    .synopsis = "ID",
    .summary = "end an allocation",
    .details = "Ends an allocation. Its slot is free again once the game has ended the match too.",
    .min_operands = 1,
    .max_operands = 1,
    .run = release,
};
