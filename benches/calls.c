// A contestant for turns.py. Its arguments are the passes in a round and, for hiredis in place of Kermes, a port.

#include <assert.h>
#include <hiredis/hiredis.h>
#include <kermes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { KEYS = 1000, LENGTH = 16 };

static char keys[KEYS][LENGTH + 1];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void embedded_pass(kermes_session *session, int writes) {
    for (int i = 0; i < KEYS; i++) {
        const char *value;
        size_t length;
        if (writes) {
            assert(kermes_set(session, keys[i], LENGTH, keys[i], LENGTH) == KERMES_OK);
        } else {
            assert(kermes_get(session, keys[i], LENGTH, &value, &length) == KERMES_OK);
            assert(value[LENGTH - 1] == keys[i][LENGTH - 1]);
        }
    }
}

static void remote_pass(redisContext *redis, int writes) {
    for (int i = 0; i < KEYS; i++) {
        const char *words[] = {writes ? "SET" : "GET", keys[i], keys[i]};
        redisReply *reply = redisCommandArgv(redis, 2 + writes, words, NULL);
        assert(reply && strcmp(reply->str, writes ? "OK" : keys[i]) == 0);
        freeReplyObject(reply);
    }
}

// Splits a file of commands in place.
static size_t parse(char *text, kermes_request *requests, const char **words, size_t *lengths) {
    size_t count = 0;
    for (char *line; (line = strsep(&text, "\n")) && *line; count++) {
        requests[count] = (kermes_request){0, words, lengths};
        for (char *word; (word = strsep(&line, " ")); requests[count].count++) {
            *words++ = word;
            *lengths++ = strlen(word);
        }
    }
    return count;
}

static double replay(kermes_session *session, redisContext *redis, int passes, const char *path) {
    FILE *file = fopen(path, "r");
    char *text = NULL;
    size_t size = 0;
    assert(file && getdelim(&text, &size, '\0', file) > 0 && fclose(file) == 0);
    kermes_request *requests = malloc(size * sizeof *requests);
    const char **words = malloc(size * sizeof *words);
    size_t *lengths = malloc(size * sizeof *lengths);
    size_t count = parse(text, requests, words, lengths);

    double started = now();
    for (int pass = 0; pass < passes; pass++) {
        for (kermes_request *request = requests; request < requests + count; request++) {
            if (redis) {
                redisReply *reply = redisCommandArgv(redis, request->count, (const char **)request->arguments, request->lengths);
                assert(reply && reply->type != REDIS_REPLY_ERROR);
                freeReplyObject(reply);
            } else {
                const kermes_reply *reply;
                assert(kermes_command(session, request->count, request->arguments, request->lengths, &reply) == KERMES_OK);
            }
        }
    }
    double time = (now() - started) / (passes * count);
    free(text), free(requests), free(words), free(lengths);
    return time;
}

int main(int argc, char **argv) {
    kermes_store *store;
    kermes_session *session;
    assert(argc > 1 && kermes_open(NULL, NULL, &store) == KERMES_OK && kermes_connect(store, &session) == KERMES_OK);
    redisContext *redis = argc > 2 ? redisConnect("127.0.0.1", atoi(argv[2])) : NULL;
    int passes = atoi(argv[1]);
    for (int i = 0; i < KEYS; i++) sprintf(keys[i], "key:%012d", i);

    for (char work[8]; scanf("%7s", work) == 1; fflush(stdout)) {
        char path[4096];
        if (atoi(work) > 0 && scanf("%4095s", path) == 1) {
            printf("%f\n", replay(session, redis, atoi(work), path));
            continue;
        }
        int writes = strcmp(work, "set") == 0;
        double started = now();
        for (int pass = 0; pass < passes; pass++) {
            redis ? remote_pass(redis, writes) : embedded_pass(session, writes);
        }
        printf("%f\n", (now() - started) / (passes * KEYS));
    }
    return 0;
}
