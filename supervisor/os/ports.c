#include "os/ports.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

static int try_bind(int type, int reuse, const struct sockaddr *address, socklen_t size)
{
    int descriptor = socket(address->sa_family, type | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -errno;
    const int off = 0;
    int result = reuse ? setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse) : 0;
    if (result == 0 && address->sa_family == AF_INET6)
        result = setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (result < 0 || bind(descriptor, address, size) < 0)
        result = -errno;
    close(descriptor);
    return result;
}

static int try_every_address(int type, int reuse, uint16_t port)
{
    const struct sockaddr_in6 both = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    int result = try_bind(type, reuse, (const struct sockaddr *)&both, sizeof both);
    if (result != -EAFNOSUPPORT && result != -EADDRNOTAVAIL)
        return result;
    const struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    return try_bind(type, reuse, (const struct sockaddr *)&ipv4, sizeof ipv4);
}

static int probe(uint16_t port, int reuse)
{
    if (port == 0)
        return -EINVAL;
    int result = try_every_address(SOCK_DGRAM, 0, port);
    return result < 0 ? result : try_every_address(SOCK_STREAM, reuse, port);
}

int port_probe(uint16_t port)
{
    return probe(port, 0);
}

int port_probe_reusing(uint16_t port)
{
    return probe(port, 1);
}
