/*
 * A kernel around driver.c. It takes one command at a time from stdin, a letter and its operands,
 * and answers each with a line. Numbers and bytes are in hexadecimal both ways. The probe's start.S
 * brings the page tables and the interrupt's handler.
 */
#include <linux/virtio_blk.h>
#include <linux/virtio_net.h>

#include "tests/guests/standard/driver.h"

#define RECEIVE  0
#define TRANSMIT 1
#define SECTOR   512

#define KERNEL_CS      0x10ULL
#define INTERRUPT_GATE 0x8eULL

extern uint64_t idt[512];
extern const char on_interrupt[];

void probe_main(const uint32_t *tree);
void further_cpu_main(void);

static struct device *stdio;
static char command[4096], answer[4096];
static uint32_t answer_size;

static struct {
    struct virtio_net_hdr_v1 header;
    uint8_t bytes[14 + 65535];
} data;

static void say_bytes(const void *bytes, size_t size)
{
    EXPECT(answer_size + 2 * size + 2 <= sizeof answer);
    for (const uint8_t *byte = bytes; size > 0; byte++, size--) {
        answer[answer_size++] = "0123456789abcdef"[*byte >> 4];
        answer[answer_size++] = "0123456789abcdef"[*byte & 15];
    }
    answer[answer_size++] = ' ';
}

static void say_number(uint64_t number)
{
    uint64_t big_endian = __builtin_bswap64(number);
    say_bytes(&big_endian, sizeof big_endian);
}

static uint8_t digit(char character)
{
    return (uint8_t)(character <= '9' ? character - '0' : character - 'a' + 10);
}

/* Puts the command's operand into `data`, and returns its size. */
static uint32_t read_operand(void)
{
    uint32_t size = 0;
    for (const char *text = command + 1; *text != '\n'; text += 2)
        data.bytes[size++] = (uint8_t)(digit(text[0]) << 4 | digit(text[1]));
    return size;
}

/* Says the status, the used length, the disk's capacity, and the sector. */
static void use_disk(const char *role, uint32_t type, uint64_t sector)
{
    struct device *disk = device_with_role(role);
    struct virtio_blk_outhdr header = {.type = type, .sector = sector};
    uint8_t status = UINT8_MAX;
    bool reading = type == VIRTIO_BLK_T_IN;

    /* The data's two parts are the wrong way round in RAM, and neither is aligned. */
    const struct piece pieces[] = {
        {&header, 5, false},
        {(char *)&header + 5, sizeof header - 5, false},
        {data.bytes + SECTOR - 101, 101, reading},
        {data.bytes, SECTOR - 101, reading},
        {&status, 1, true},
    };
    queue_offer(disk, 0, pieces, sizeof pieces / sizeof pieces[0]);
    uint32_t length = queue_wait(disk, 0);

    say_number(*(volatile uint8_t *)&status);
    say_number(length);
    say_number(config_pair(disk, offsetof(struct virtio_blk_config, capacity), 4));
    say_bytes(pieces[2].bytes, pieces[2].size);
    say_bytes(pieces[3].bytes, pieces[3].size);
}

/* Sends a frame, and says the header and the frame that come back. */
static void exchange_frames(uint32_t size)
{
    static const struct virtio_net_hdr_v1 plain;
    struct device *net = device_with_role("net");
    const struct piece out[] = {{&plain, sizeof plain, false}, {data.bytes, size, false}};
    queue_offer(net, TRANSMIT, out, 2);
    queue_wait(net, TRANSMIT);

    queue_offer(net, RECEIVE, &(struct piece){&data, sizeof data, true}, 1);
    uint32_t length = queue_wait(net, RECEIVE);
    say_bytes(&data.header, sizeof data.header);
    say_bytes(data.bytes, length - sizeof data.header);
}

static void say_terminal(void)
{
    uint64_t size = config_pair(stdio, 0, 2);
    say_number((uint32_t)size);
    say_number(size >> 32);
    say_number(config_generation(stdio));
    say_number(stdio->config_changes);
}

static void send_answer(void)
{
    answer[answer_size++] = '\n';
    queue_offer(stdio, TRANSMIT, &(struct piece){answer, answer_size, false}, 1);
    queue_wait(stdio, TRANSMIT);
    answer_size = 0;
}

static void ask_for_input(void)
{
    queue_offer(stdio, RECEIVE, &(struct piece){command, sizeof command, true}, 1);
}

/* Answers once, computes until the next line brings the interrupt, and says that line. */
static void compute_until_input(void)
{
    ask_for_input();
    unmask_interrupt();
    uint64_t before = interrupts;
    send_answer();

    while (interrupts == before)
        continue;
    say_bytes(command, queue_wait(stdio, RECEIVE));
}

static void obey(void)
{
    uint32_t size = read_operand();
    switch (command[0]) {
    case 'r':
        use_disk("disk", VIRTIO_BLK_T_IN, 1);
        break;
    case 'w':
        use_disk("disk", VIRTIO_BLK_T_OUT, 1);
        break;
    case 'R':
        use_disk("root", VIRTIO_BLK_T_IN, 2);
        break;
    case 'W':
        use_disk("root", VIRTIO_BLK_T_OUT, 2);
        break;
    case 'S':
        use_disk("scratch", size ? VIRTIO_BLK_T_OUT : VIRTIO_BLK_T_IN, 0);
        break;
    case 'n':
        exchange_frames(size);
        break;
    case 't':
        say_terminal();
        break;
    case 'i':
        compute_until_input();
        break;
    case 'q':
        queue_restart(stdio, RECEIVE);
        queue_restart(stdio, TRANSMIT);
        break;
    default:
        power_off(2);
    }
}

static void set_gate(uint64_t vector)
{
    uint64_t handler = (uintptr_t)on_interrupt;
    idt[2 * vector] = (handler & 0xffff) | KERNEL_CS << 16 | INTERRUPT_GATE << 40 |
                      (handler >> 16 & 0xffff) << 48;
    idt[2 * vector + 1] = handler >> 32;
}

void probe_main(const uint32_t *tree)
{
    drivers_start(tree);
    stdio = device_with_role("stdio");
    set_gate(stdio->vector);

    for (;;) {
        ask_for_input();
        uint32_t size = queue_wait(stdio, RECEIVE);
        if (size == 0)
            power_off(0);

        EXPECT(command[size - 1] == '\n');
        obey();
        send_answer();
    }
}

/* start.S leads a further vCPU here, but this kernel starts none. */
void further_cpu_main(void)
{
    power_off(2);
}
