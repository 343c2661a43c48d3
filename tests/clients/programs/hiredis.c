#include <assert.h>
#include <hiredis/hiredis.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static redisReply *next_reply(redisContext *context, int type) {
    void *reply = NULL;
    int status = redisGetReply(context, &reply);
    assert(status == REDIS_OK && ((redisReply *)reply)->type == type);
    return reply;
}

int main(int count, char **arguments) {
    assert(count == 2);
    redisContext *context = redisConnect("127.0.0.1", atoi(arguments[1]));
    assert(context && !context->err);

    redisAppendCommand(context, "SET key %b", "a\0b", (size_t)3);
    redisAppendCommand(context, "LPUSH key x");
    redisAppendCommand(context, "GET missing");
    redisAppendCommand(context, "MGET key");
    freeReplyObject(next_reply(context, REDIS_REPLY_STATUS));
    freeReplyObject(next_reply(context, REDIS_REPLY_ERROR));
    freeReplyObject(next_reply(context, REDIS_REPLY_NIL));
    redisReply *values = next_reply(context, REDIS_REPLY_ARRAY);
    assert(values->element[0]->len == 3 && memcmp(values->element[0]->str, "a\0b", 3) == 0);
    freeReplyObject(values);

    redisFree(context);
    puts("done");
}
