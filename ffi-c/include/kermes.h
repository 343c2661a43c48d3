// Kermes: Redis as a library. cbindgen generates this file from ffi-c/src: run scripts/c-header.
//
// - The library keeps no pointer that it is given. A string with a length may hold any bytes, and may be NULL if
//   the length is 0.
// - A store is for all threads. A session is for one thread at a time, in every call that takes it.
// - What "belongs to the session" is not freed by the caller. It lasts until the session's next call returns, and
//   may be an argument of that call.
// - After fork, the child opens the store again. Inherited handles give KERMES_FORKED.

#ifndef KERMES_H
#define KERMES_H

#include <stddef.h>
#include <stdint.h>

// One client of a store, with its own database, transaction and subscriptions. One thread at a time may use it.
typedef struct kermes_session kermes_session;

// The data. All threads may share it.
typedef struct kermes_store kermes_store;

// What became of a call. Failures are negative, and kermes_error describes them.
typedef int kermes_status;

// Which fields of a kermes_reply hold its value.
typedef int kermes_type;

// A reply in RESP3's shape, or in RESP2's after HELLO 2. The fields that its type does not use are zero.
typedef struct kermes_reply {
  kermes_type type;
  int64_t integer;
  double real;
  // It may contain NUL bytes, and one more follows it.
  const char *string;
  size_t length;
  const struct kermes_reply *elements;
} kermes_reply;

// One command of a batch. The fields are the arguments of kermes_command.
typedef struct kermes_request {
  size_t count;
  const char *const *arguments;
  const size_t *lengths;
} kermes_request;

#define KERMES_OK 0

// There is no such key, or no message came in time.
#define KERMES_MISSING 1

// The command answered with an error, such as WRONGTYPE.
#define KERMES_COMMAND_FAILED -1

// A null pointer, an impossible length or a bad setting. Nothing was done.
#define KERMES_INVALID_ARGUMENT -2

// The store's directory could not be opened or synced.
#define KERMES_STORAGE_FAILED -3

// The handle was made before fork, and belongs to the parent.
#define KERMES_FORKED -4

// A bug in Kermes.
#define KERMES_INTERNAL_ERROR -5

#define KERMES_NULL 0

// `integer`.
#define KERMES_INTEGER 1

// `real`.
#define KERMES_DOUBLE 2

// `integer`, which is 0 or 1.
#define KERMES_BOOLEAN 3

// `string` and `length`.
#define KERMES_STRING 4

// `string` and `length`: a short answer such as OK.
#define KERMES_STATUS 5

// `string` and `length`: a code such as WRONGTYPE, a space and a message.
#define KERMES_ERROR 6

// `elements` and `length`: an array, a set or a message.
#define KERMES_ARRAY 7

// `elements` and `length`: keys and values in turn, both counted.
#define KERMES_MAP 8

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of this thread's latest failure, or "". It is the library's, and lasts until the thread's next
// failure. Any thread may call it.
const char *kermes_error(void);

// The library's version, such as "0.1.0". The string is static. Any thread may call it.
const char *kermes_version(void);

// GET, without a lock. It gives KERMES_MISSING, NULL and 0 if there is no such key.
//
// `*value` belongs to the session, and a NUL follows it. Like the three calls below, it allocates nothing of its
// own once the session's buffer has grown, and is not for use between MULTI and EXEC.
kermes_status kermes_get(struct kermes_session *session,
                         const char *key,
                         size_t key_length,
                         const char **value,
                         size_t *value_length);

// SET, with no options. The store copies the key and the value.
kermes_status kermes_set(struct kermes_session *session,
                         const char *key,
                         size_t key_length,
                         const char *value,
                         size_t value_length);

// INCRBY. `total` may be NULL.
kermes_status kermes_incr_by(struct kermes_session *session,
                             const char *key,
                             size_t key_length,
                             int64_t step,
                             int64_t *total);

// DEL of one key. It gives KERMES_MISSING if there was none.
kermes_status kermes_del(struct kermes_session *session, const char *key, size_t key_length);

// Makes a session. The caller owns `*session`, which is NULL after a failure, and frees it with
// kermes_disconnect. Any thread may call it.
kermes_status kermes_connect(const struct kermes_store *store, struct kermes_session **session);

// Frees a session with its reply, and ends its transaction, watches and subscriptions. NULL is allowed.
// No other thread may be using it.
void kermes_disconnect(struct kermes_session *session);

// Runs any command, and waits if it blocks.
//
// `arguments` begin with its name. `lengths` gives their lengths, or is NULL if all of them end with a NUL.
// `reply` may be NULL. `*reply` belongs to the session, and is NULL if the command was not run. An error reply
// gives KERMES_COMMAND_FAILED. Several replies, as from SUBSCRIBE to two channels, come as one array.
kermes_status kermes_command(struct kermes_session *session,
                             size_t count,
                             const char *const *arguments,
                             const size_t *lengths,
                             const struct kermes_reply **reply);

// Runs `count` commands in order, fetching their keys ahead. Only MULTI and EXEC make them atomic.
//
// `*replies` is an array of `count` replies, some of which may be errors, and belongs to the session.
// After a failure it is NULL, and no command has run.
kermes_status kermes_batch(struct kermes_session *session,
                           size_t count,
                           const struct kermes_request *requests,
                           const struct kermes_reply **replies);

// Takes the next message for the session's subscriptions, such as ["message", channel, text].
//
// It waits at most `timeout_ms`, or for ever if that is negative, and then gives KERMES_MISSING.
// `*message` belongs to the session, and is NULL if there is none.
kermes_status kermes_next_message(struct kermes_session *session,
                                  int timeout_ms,
                                  const struct kermes_reply **message);

// Opens the durable store in the directory `path`, which all processes that open it share, or an empty one in
// memory if `path` is NULL.
//
// `settings` is NULL, or Redis's setting names and their values in turn, with NULL at the end.
// The caller owns `*store`, which is NULL after a failure, and frees it with kermes_close. Any thread may call it.
kermes_status kermes_open(const char *path,
                          const char *const *settings,
                          struct kermes_store **store);

// Syncs a durable store, lets go of its directory and frees the handle, even if it fails. NULL is allowed.
//
// No other thread may be using the handle. Sessions that are left stay safe to call and must still be
// disconnected, but a durable store refuses their writes.
kermes_status kermes_close(struct kermes_store *store);

// Moves the store's clock forward, so that a test sees keys expire without sleeping. Any thread may call it.
kermes_status kermes_advance_clock(const struct kermes_store *store, uint32_t milliseconds);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KERMES_H */
