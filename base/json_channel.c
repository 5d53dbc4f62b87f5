#include "base/json_channel.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/json.h"

#define MESSAGE_JSON 1

/* Messages may carry secrets, so the text is wiped in both directions. */
bool json_send(int channel, json_t *object, int fd)
{
    char text[CHANNEL_SIZE_MAX];
    size_t size = json_dumpb(object, text, sizeof text, JSON_COMPACT);
    json_decref(object);
    errno = EINVAL;
    bool sent = size && channel_send_message(
                            channel, &(struct message){MESSAGE_JSON, text, size, &fd, fd >= 0});
    explicit_bzero(text, MIN(size, sizeof text));
    return sent;
}

json_t *json_receive(int channel, int *fd)
{
    char text[CHANNEL_SIZE_MAX];
    int received = -1;
    struct message message = {0, text, sizeof text, &received, fd != NULL};
    if (!channel_receive(channel, &message))
        return NULL;
    struct error unused;
    json_t *object =
        message.type == MESSAGE_JSON ? json_parse_object(text, message.size, &unused) : NULL;
    explicit_bzero(text, message.size);
    if (!object) {
        if (received >= 0)
            close(received);
        errno = EBADMSG;
    } else if (fd) {
        *fd = received;
    }
    return object;
}
