/* The memory and the outcome of one call. */
#include "bridge/agones.h"

#include <stdarg.h>

void *agones_must(void *memory)
{
    if (!memory) {
        bridge_say("out of memory");
        _exit(1);
    }
    return memory;
}

agones_call_t agones_call_begin(agones_t *agones)
{
    return (agones_call_t){.agones = agones, .arena = agones_must(arena_new(SIZE_MAX))};
}

void agones_call_end(agones_call_t *call)
{
    arena_free(call->arena);
}

const ProtobufCMessage *agones_reply(const agones_call_t *call)
{
    static const Agones__Empty empty = AGONES__EMPTY__INIT;
    return call->reply ? call->reply : &empty.base;
}

grpc_code_t agones_refuse(agones_call_t *call, grpc_code_t code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->problem.text, sizeof call->problem.text, format, arguments);
    va_end(arguments);
    return code;
}

void *agones_array(agones_call_t *call, size_t count, size_t size)
{
    return agones_must(arena_array(call->arena, count ? count : 1, size));
}

char *agones_text(agones_call_t *call, const char *text)
{
    return agones_must(arena_copy(call->arena, text, strlen(text)));
}

void *agones_message(agones_call_t *call, const ProtobufCMessageDescriptor *type)
{
    void *message = agones_array(call, 1, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}
