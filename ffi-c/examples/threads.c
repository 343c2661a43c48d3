// Four threads take jobs from a list, count words in a sorted set and share a counter.
// With a directory as its argument, the counts are kept from one run to the next.

#include <kermes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { WORKERS = 4, JOBS = 600 };

static void check(kermes_status status) {
    if (status < 0) {
        fprintf(stderr, "%s\n", kermes_error());
        exit(1);
    }
}

static const kermes_reply *run(kermes_session *session, size_t count, const char *const *arguments) {
    const kermes_reply *reply;
    check(kermes_command(session, count, arguments, NULL, &reply));
    return reply;
}

static void *work(void *store) {
    kermes_session *session;
    check(kermes_connect((const kermes_store *)store, &session));
    for (int job = 0; job < JOBS / WORKERS; job++) {
        const char *pop[] = {"BLPOP", "jobs", "0"};
        const char *count[] = {"ZINCRBY", "words", "1", run(session, 3, pop)->elements[1].string};
        run(session, 4, count);
        check(kermes_incr_by(session, "done", 4, 1, NULL));
    }
    kermes_disconnect(session);
    return NULL;
}

int main(int argc, char **argv) {
    kermes_store *store;
    kermes_session *session;
    check(kermes_open(argc > 1 ? argv[1] : NULL, NULL, &store));
    check(kermes_connect(store, &session));

    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, work, store);
    const char *words[] = {"red", "red", "red", "crimson", "crimson", "scarlet"};
    for (int job = 0; job < JOBS; job++) {
        const char *push[] = {"RPUSH", "jobs", words[job % 6]};
        run(session, 3, push);
    }
    for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);

    const char *done;
    size_t length;
    check(kermes_get(session, "done", 4, &done, &length));
    printf("%s jobs\n", done);

    const char *range[] = {"ZREVRANGE", "words", "0", "-1", "WITHSCORES"};
    const kermes_reply *ranking = run(session, 5, range);
    for (size_t i = 0; i < ranking->length; i++) {
        const kermes_reply *pair = ranking->elements[i].elements;
        printf("%s %g\n", pair[0].string, pair[1].real);
    }

    kermes_disconnect(session);
    check(kermes_close(store));
    return 0;
}
