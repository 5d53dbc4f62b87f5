#include "check/guests/probe.h"

#include <linux/virtio_blk.h>

enum {
    FDT_BEGIN_NODE = 1,
    FDT_PROP = 3,
    FDT_END = 9
};

extern struct probe __start_cases[], __stop_cases[];

const uint32_t *tree;
struct queue input, output, errors;

static uint32_t length_of(const char *text)
{
    uint32_t length = 0;
    while (text[length])
        length++;
    return length;
}

static bool equal(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return *a == *b;
}

/* The next property of this name after `previous`, a value that an earlier call returned. */
static const char *next_property(const char *name, const char *previous, uint32_t *size)
{
    const char *names = (const char *)tree + __builtin_bswap32(tree[3]);
    const uint32_t *word = tree + __builtin_bswap32(tree[2]) / 4;
    for (uint32_t token; (token = __builtin_bswap32(*word++)) != FDT_END;) {
        if (token == FDT_BEGIN_NODE)
            word += length_of((const char *)word) / 4 + 1;
        if (token != FDT_PROP)
            continue;
        *size = __builtin_bswap32(word[0]);
        const char *value = (const char *)(word + 2);
        if ((!previous || value > previous) && equal(names + __builtin_bswap32(word[1]), name))
            return value;
        word += 2 + (*size + 3) / 4;
    }
    return NULL;
}

const char *property(const char *name, uint32_t *size)
{
    return next_property(name, NULL, size);
}

static uint64_t cell_at(const char *value, size_t index)
{
    return __builtin_bswap64(((const uint64_t *)value)[index]);
}

uint64_t number_property(const char *name)
{
    uint32_t size;
    const char *value = property(name, &size);
    EXPECT(value && size == sizeof(uint64_t));
    return cell_at(value, 0);
}

uint64_t ram_size(void)
{
    uint32_t size;
    /* The memory node's is the first `reg` in the tree. */
    const uint64_t *range = (const uint64_t *)property("reg", &size);
    EXPECT(range && __builtin_bswap64(range[0]) == MACHINE_RAM_BASE);
    return __builtin_bswap64(range[1]);
}

uint64_t cpu_count(void)
{
    uint32_t size;
    return property("cordon,cpus", &size) ? number_property("cordon,cpus") : 1;
}

const char *word_at(int index)
{
    uint32_t size = 0;
    const char *word = property("cordon,args", &size), *end = word + size;
    while (index-- && word < end)
        word += length_of(word) + 1;
    return word < end ? word : NULL;
}

uint64_t number_at(int index)
{
    uint64_t number = 0;
    for (const char *digit = word_at(index); digit && *digit; digit++)
        number = number * 10 + (uint64_t)(*digit - '0');
    return number;
}

uint64_t argument(void)
{
    return number_at(2);
}

uint64_t now_ns(void)
{
    return read_counter() / (number_property("cordon,counter-khz") / 1000) * 1000;
}

void power_off(uint32_t reason, uint32_t code)
{
    *reg(MACHINE_POWER_BASE) = reason << POWER_REASON_SHIFT | code;
    __builtin_trap();
}

void expectation_failed(uint64_t line)
{
    print_number(&errors, line);
    power_off(POWER_EXITED, 1);
}

struct queue find_queue(const char *role, uint32_t index)
{
    uint32_t size;
    uint64_t registers = MACHINE_VIRTIO_BASE;
    const char *value = property("cordon,role", &size);
    for (; value && !equal(value, role); value = next_property("cordon,role", value, &size))
        registers += MACHINE_VIRTIO_STRIDE;
    EXPECT(value);
    const char *numbers = next_property("cordon,queues", value, &size) + index * 32;
    return (struct queue){registers,
                          index,
                          (uint32_t)cell_at(numbers, 0),
                          at(cell_at(numbers, 1)),
                          at(cell_at(numbers, 2)),
                          at(cell_at(numbers, 3))};
}

void describe(struct queue *queue, uint16_t index, const void *bytes, uint32_t size, uint16_t flags)
{
    queue->descriptors[index] = (struct vring_desc){(uintptr_t)bytes, size, flags, index + 1};
}

void offer(struct queue *queue, uint16_t head)
{
    queue->available->ring[queue->available->idx % queue->size] = head;
    queue->available->idx++;
    *reg(queue->registers + VIRTIO_MMIO_QUEUE_NOTIFY) = queue->index;
}

bool is_busy(const struct queue *queue)
{
    return queue->used->idx != queue->available->idx;
}

uint32_t await(const struct queue *queue)
{
    while (is_busy(queue))
        set_timer(TIMER_WAIT, TIMER_NEVER);
    return queue->used->ring[(uint16_t)(queue->used->idx - 1) % queue->size].len;
}

void send(struct queue *queue, const void *bytes, uint32_t size)
{
    describe(queue, 0, bytes, size, 0);
    offer(queue, 0);
    await(queue);
}

uint32_t receive(struct queue *queue, void *bytes, uint32_t size)
{
    describe(queue, 0, bytes, size, VRING_DESC_F_WRITE);
    offer(queue, 0);
    return await(queue);
}

void print(const char *text)
{
    send(&output, text, length_of(text));
}

void print_number(struct queue *queue, uint64_t number)
{
    char text[21], *first = text + sizeof text;
    *--first = '\n';
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    send(queue, first, (uint32_t)(text + sizeof text - first));
}

uint8_t disk_request(struct queue *disk, uint32_t type, uint64_t sector, void *bytes, uint32_t size)
{
    struct virtio_blk_outhdr header = {.type = type, .sector = sector};
    uint8_t status = UINT8_MAX;
    describe(disk, 0, &header, sizeof header, VRING_DESC_F_NEXT);
    describe(disk, 1, bytes, size,
             VRING_DESC_F_NEXT | (type == VIRTIO_BLK_T_IN ? VRING_DESC_F_WRITE : 0));
    describe(disk, 2, &status, 1, VRING_DESC_F_WRITE);
    offer(disk, 0);
    EXPECT(!is_busy(disk));
    return *(volatile uint8_t *)&status;
}

void probe_main(const uint32_t *device_tree)
{
    tree = device_tree;
    set_handler(on_interrupt);
    input = find_queue(MACHINE_ROLE_STDIO, 0);
    output = find_queue(MACHINE_ROLE_STDIO, 1);
    errors = find_queue(MACHINE_ROLE_STDERR, 1);

    for (const struct probe *probe = __start_cases; probe < __stop_cases; probe++) {
        if (word_at(1) && equal(probe->name, word_at(1))) {
            probe->run();
            power_off(POWER_EXITED, 0);
        }
    }
    power_off(POWER_MISSING, 0);
}
