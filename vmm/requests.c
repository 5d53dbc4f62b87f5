#include "vmm/requests.h"

#include <linux/virtio_mmio.h>

#include "base/channel.h"
#include "devices/console.h"
#include "vmm/protocol.h"

static enum request_result hold_streams(struct bus *bus, bool hold)
{
    for (size_t i = DEVICE_STDIO; i <= DEVICE_NOTES; i++) {
        virtio_hold(bus->devices[i], VIRTIO_RECEIVE, HELD_FOR_PROMPT, hold);
        virtio_hold(bus->devices[i], VIRTIO_TRANSMIT, HELD_FOR_PROMPT, hold);
    }

    /* The run loop polls the streams, but not the notes, so those that waited are shown now. */
    if (virtio_serve(bus->devices[DEVICE_NOTES], VIRTIO_TRANSMIT))
        bus->timer.pending = true;

    if (!channel_send(FD_CHANNEL, MESSAGE_DONE, NULL, 0))
        return REQUEST_WAS_TO_STOP;
    return REQUEST_SERVED;
}

static void resize_terminal(struct bus *bus, struct console_size size)
{
    struct virtio *stdio = bus->devices[DEVICE_STDIO];
    console_resize(stdio, size);
    stdio->registers.interrupt_status |= VIRTIO_MMIO_INT_CONFIG;
    bus->timer.pending = true;
}

enum request_result request_serve(struct machine *machine, struct stepping *stepping,
                                  struct last_run *last_run)
{
    union {
        struct console_size size;
        struct question_message question;
        struct monitor_handover handover;
    } body = {0};
    int fds[SCRATCH_FILES] = {-1, -1}; /* no request has more */
    struct message request = {
        .data = &body, .size = sizeof body, .fds = fds, .fd_count = ARRAY_COUNT(fds)};
    if (!channel_receive(FD_CHANNEL, &request))
        return REQUEST_WAS_TO_STOP;

    switch (request.type) {
    case MESSAGE_HOLD:
        return hold_streams(&machine->bus, true);
    case MESSAGE_RELEASE:
        return hold_streams(&machine->bus, false);
    case MESSAGE_RESIZE:
        resize_terminal(&machine->bus, body.size);
        return REQUEST_SERVED;
    case MESSAGE_QUESTION:
        stepping_answer(stepping, machine, &body.question, fds[0]);
        return REQUEST_SERVED;
    case MESSAGE_HANDOVER:
        last_run_begin(last_run, machine, stepping, &body.handover);
        return REQUEST_SERVED;
    case MESSAGE_SCRATCH:
        scratch_attach(&machine->scratch, fds, request.fd_count);
        return REQUEST_SERVED;
    default:
        return REQUEST_WAS_TO_STOP;
    }
}
