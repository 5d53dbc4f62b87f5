/*
 * The probe: a kernel that does one small thing to the machine, named by argv[1], and powers off.
 * It shares no code with the real guest, so it also shows that the interface stands by itself.
 */
#pragma once

#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <stdbool.h>
#include <stddef.h>

#include "guest/abi/boot.h"
#include "guest/abi/machine.h"

#pragma GCC visibility push(hidden)

#define MS 1000000ULL

struct probe {
    const char *name;
    void (*run)(void);
};

/* A probe that returns exits with 0. */
#define PROBE(name)                                                                                \
    static void name(void);                                                                        \
    __attribute__((section("cases"), used)) static struct probe name##_probe = {#name, name};      \
    static void name(void)

/* Prints the line's number on stderr and exits with 1. */
#define EXPECT(condition) ((condition) ? (void)0 : expectation_failed(__LINE__))

struct queue {
    uint64_t registers;
    uint32_t index, size;
    volatile struct vring_desc *descriptors;
    volatile struct vring_avail *available;
    volatile struct vring_used *used;
};

extern volatile uint64_t interrupts;
extern volatile uint64_t page_directory[512];
extern const char on_interrupt[], flush_on_interrupt[], spin_on_interrupt[], halt_on_interrupt[];
extern const uint32_t *tree;
extern struct queue input, output, errors;

static inline void *at(uint64_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static inline volatile uint32_t *reg(uint64_t address)
{
    __asm__ volatile("" ::: "memory");
    return at(address);
}

static inline void set_timer(uint64_t which, uint64_t ns)
{
    *(volatile uint64_t *)at(MACHINE_TIMER_BASE + which) = ns;
}

static inline void wake_cpus(uint64_t set)
{
    __asm__ volatile("" ::: "memory");
    *(volatile uint64_t *)at(MACHINE_CPUS_BASE + CPUS_WAKE) = set;
}

void probe_main(const uint32_t *device_tree);

/* Each architecture's folder has these. The handler is one of those in its start.S. */
void set_handler(const char *code);
uint64_t read_counter(void);
/* The vCPU sleeps for good if `run` returns. Its stacks lie in RAM's 13th and 14th MiB. */
void start_cpu(uint64_t number, void (*run)(uint64_t number));
/* How many a further vCPU has taken, with the usual handler. */
volatile uint64_t *interrupts_of(uint64_t number);
/* A register that starts as 0, and that neither the compiler nor a start sets. */
uint64_t read_spare_register(void);
void write_spare_register(uint64_t value);

_Noreturn void power_off(uint32_t reason, uint32_t code);
_Noreturn void expectation_failed(uint64_t line);

/* The first property of this name in the tree. */
const char *property(const char *name, uint32_t *size);
uint64_t number_property(const char *name);
uint64_t ram_size(void);
uint64_t cpu_count(void);
/* argv[index], or NULL past the end; and the same as a number. */
const char *word_at(int index);
uint64_t number_at(int index);
/* argv[2], as a number. */
uint64_t argument(void);
uint64_t now_ns(void);

struct queue find_queue(const char *role, uint32_t index);
void describe(struct queue *queue, uint16_t index, const void *bytes, uint32_t size,
              uint16_t flags);
/* Offers the chain at `head`, and notifies the device. */
void offer(struct queue *queue, uint16_t head);
bool is_busy(const struct queue *queue);
/* Sleeps until every chain has been used, and returns the length of the last. */
uint32_t await(const struct queue *queue);

void send(struct queue *queue, const void *bytes, uint32_t size);
uint32_t receive(struct queue *queue, void *bytes, uint32_t size);
void print(const char *text);
void print_number(struct queue *queue, uint64_t number);
/* Returns the request's status. */
uint8_t disk_request(struct queue *disk, uint32_t type, uint64_t sector, void *bytes,
                     uint32_t size);
