#include "guest/ipc/host_signals.h"

#include "guest/abi/machine.h"
#include "guest/drivers/virtio.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/signal.h"

static u8 numbers[64];

static void offer_buffer(struct virtq *queue)
{
    virtq_add(queue, &(struct segment){numbers, sizeof numbers, true}, 1, numbers);
    virtq_notify(queue);
}

static void deliver(struct virtio_device *device)
{
    struct virtq *queue = &device->queues[0];
    u32 count;
    while (virtq_take(queue, &count) && count > 0) {
        for (u32 i = 0; i < count; i++) {
            struct process *program = process_find(FIRST_PID);
            if (program)
                signal_process(program, numbers[i]);
        }
        offer_buffer(queue);
    }
}

void host_signals_init(void)
{
    struct virtio_device *device = virtio_find(MACHINE_ROLE_SIGNALS, NULL);
    if (!device)
        return;

    device->service = deliver;
    offer_buffer(&device->queues[0]);
    deliver(device); /* one may have been waiting */
}
