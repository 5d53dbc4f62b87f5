#include "guest/kernel/boot.h"

#include "guest/drivers/virtio.h"
#include "guest/lib/fdt.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/mm/page.h"

struct boot boot;

static bool is_named(const struct fdt_node *node, const char *prefix)
{
    return !strncmp(node->name, prefix, strlen(prefix));
}

/* Reads a number, and moves past it and the character after it. */
static u32 take_id(const char **text)
{
    u32 id = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        id = id * 10 + (u32)(**text - '0');
    ++*text;
    return id;
}

static void read_user(const char *text)
{
    struct boot_user *user = &boot.user;
    user->home = "/root";
    if (!text)
        return;

    user->id = take_id(&text);
    do
        user->groups[user->group_count++] = take_id(&text);
    while (text[-1] == ',' && user->group_count < BOOT_GROUPS_MAX);
    user->home = text;
}

static void read_chosen(const struct fdt_node *node)
{
    boot.first_free = fdt_number(node, "cordon,free", 0);
    u64 resume = fdt_number(node, "cordon,resume", 0);
    boot.resume = resume ? kernel_address(resume) : NULL;
    boot.cpus = (unsigned)MAX(fdt_number(node, "cordon,cpus", 0), 1);
    boot.seed = fdt_property(node, "rng-seed", NULL);
    boot.program = fdt_property(node, "cordon,program", NULL);
    boot.workdir = fdt_property(node, "cordon,workdir", NULL);
    boot.args.data = fdt_property(node, "cordon,args", &boot.args.size);
    boot.env.data = fdt_property(node, "cordon,env", &boot.env.size);
    boot.spawn = fdt_property(node, "cordon,spawn", NULL);
    boot.trace = fdt_property(node, "cordon,trace", NULL);
    boot.ca = fdt_property(node, "cordon,ca", NULL);
    read_user(fdt_property(node, "cordon,user", NULL));
}

void boot_read(const void *device_tree)
{
    boot = (struct boot){.device_tree = device_tree};
    for (struct fdt_node node = {0}; fdt_next_node(device_tree, &node);) {
        if (is_named(&node, "chosen")) {
            read_chosen(&node);
        } else if (is_named(&node, "memory@")) {
            boot.ram_end = fdt_number(&node, "reg", 0) + fdt_number(&node, "reg", 1);
        } else if (is_named(&node, "timer@")) {
            boot.counter_khz = fdt_number(&node, "cordon,counter-khz", 0);
            boot.wall_ns = fdt_number(&node, "cordon,wall-ns", 0);
        }
    }
}

static void read_queue(const struct fdt_node *node, struct virtio_device *device, u16 index)
{
    u64 numbers[4];
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        numbers[i] = fdt_number(node, "cordon,queues", index * ARRAY_COUNT(numbers) + i);
    if (!numbers[0])
        return;
    device->queues[index] = (struct virtq){
        .device = device,
        .index = index,
        .size = (u16)numbers[0],
        .free_count = (u16)numbers[0],
        .descriptors = kernel_address(numbers[1]),
        .available = kernel_address(numbers[2]),
        .used = kernel_address(numbers[3]),
        .cookies = kalloc(numbers[0] * sizeof(void *)),
    };
}

static void add_device(const struct fdt_node *node)
{
    struct virtio_device *device = kalloc(sizeof *device);
    device->role = fdt_property(node, "cordon,role", NULL);
    device->path = fdt_property(node, "cordon,path", NULL);
    device->sectors = fdt_number(node, "cordon,sectors", 0);
    device->quota = fdt_number(node, "cordon,quota", 0);
    device->read_only = fdt_property(node, "cordon,read-only", NULL);
    device->terminal = fdt_property(node, "cordon,terminal", NULL);
    device->terminal_input = fdt_property(node, "cordon,terminal-input", NULL);
    device->registers = fdt_number(node, "reg", 0);
    for (size_t index = 0; index < ARRAY_COUNT(device->queues); index++)
        read_queue(node, device, (u16)index);
    list_append(&virtio_devices, &device->link);
}

void boot_add_devices(void)
{
    for (struct fdt_node node = {0}; fdt_next_node(boot.device_tree, &node);)
        if (is_named(&node, "virtio@"))
            add_device(&node);
}
