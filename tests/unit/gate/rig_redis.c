#include "rig.h"

#include <arpa/inet.h>
#include <glob.h>
#include <hiredis/hiredis.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A loopback address of this process's own, so that nobody takes the port while Redis is away. */
static void choose_address(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(0x7f400000U + (unsigned)getpid())};
    socklen_t size = sizeof address;
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(probe, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(probe, (struct sockaddr *)&address, &size), 0);
    close(probe);
    inet_ntop(AF_INET, &address.sin_addr, rig.host, sizeof rig.host);
    snprintf(rig.port, sizeof rig.port, "%u", ntohs(address.sin_port));
    snprintf(rig.url, sizeof rig.url, "redis://%s:%s", rig.host, rig.port);
}

static redisContext *connect_to_redis(void)
{
    redisContext *connection = redisConnect(rig.host, (int)strtol(rig.port, NULL, 10));
    if (!connection->err)
        return connection;
    redisFree(connection);
    return NULL;
}

static void become_redis(const char *unpacked, const char *settings_path)
{
    char path[PATH_MAX];
    glob_t libraries;
    snprintf(path, sizeof path, "%s/redis-server/usr/lib/*-linux-*", unpacked);
    if (glob(path, 0, NULL, &libraries) == 0)
        setenv("LD_LIBRARY_PATH", libraries.gl_pathv[0], 1);
    snprintf(path, sizeof path, "%s/redis-server/usr/bin/redis-server", unpacked);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execl(path, path, settings_path, NULL);
    /* That is a link into redis-tools, which is not unpacked where it is installed. */
    execl("/usr/bin/redis-check-rdb", "redis-server", settings_path, NULL);
    perror(path);
    _exit(127);
}

void rig_start_redis(const char *settings)
{
    const char *unpacked = getenv("PADDOCK_UNPACKED");
    if (!unpacked)
        fail_msg("PADDOCK_UNPACKED is not set: run this through `make test-unit`");
    if (!*rig.url)
        choose_address();
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/redis.conf", rig.folder);
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fprintf(file, "bind %s\nport %s\ndir %s\nlogfile redis.log\nsave \"\"\n", rig.host, rig.port, rig.folder);
    fprintf(file, "%s\n", settings);
    fclose(file);
    rig.redis = fork();
    assert_true(rig.redis >= 0);
    if (rig.redis == 0)
        become_redis(unpacked, path);
    redisContext *connection;
    rig_until((connection = connect_to_redis()));
    redisFree(connection);
}

void rig_kill_redis(void)
{
    if (rig.redis <= 0)
        return;
    kill(rig.redis, SIGKILL);
    waitpid(rig.redis, NULL, 0);
    rig.redis = 0;
}

long long rig_tell_redis(const char *command)
{
    redisContext *connection = connect_to_redis();
    assert_non_null(connection);
    redisReply *reply = redisCommand(connection, command);
    assert_non_null(reply);
    if (reply->type == REDIS_REPLY_ERROR)
        fail_msg("%s: %s", command, reply->str);
    long long number = reply->integer;
    freeReplyObject(reply);
    redisFree(connection);
    return number;
}
