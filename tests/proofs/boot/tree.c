/* The device tree, which follows a kernel whose size the guest chose. libfdt is not proved. */
#include <libfdt.h>

#include "tests/proofs/models/format.h"
#include "tests/proofs/models/kvm.h"
#include "tests/proofs/models/monitor.h"

#include "boot/tree.c"

static void see_request(unsigned long request, void *argument)
{
}

size_t strlen(const char *text)
{
    return __CPROVER_OBJECT_SIZE(text) - 1;
}

int fdt_create(void *fdt, int size)
{
    CLAIM(size >= 0 && is_writable(fdt, (size_t)size), "the tree is given only room in RAM");
    return ANY(int);
}

int fdt_property(void *fdt, const char *name, const void *value, int size)
{
    REQUIRE(size >= 0 && is_readable(value, (size_t)size));
    return ANY(int);
}

int fdt_begin_node(void *fdt, const char *name)
{
    return ANY(int);
}

int fdt_end_node(void *fdt)
{
    return ANY(int);
}

int fdt_finish_reservemap(void *fdt)
{
    return ANY(int);
}

int fdt_finish(void *fdt)
{
    return ANY(int);
}

const char *fdt_strerror(int status)
{
    return "a cause";
}

/*
 * Wherever the kernel ends, the tree lies in the RAM that is attached at the start.
 *
 * Mutant: `!fdt || free_address >` -> `free_address >`
 */
void prove_build(void)
{
    make_any_machine();
    machine.bus.device_count = 1;
    machine.bus.devices[0] = any_bool() ? &grant_device : &stdio_device;
    size_t size = ANY(uint16_t);
    struct iovec strings = {any_bytes(size), size};
    struct tree tree = {"program", "/", "", "", strings, strings, .resume_page = ANY(uint64_t)};
    uint64_t address = any_up_to((1ULL << 45) - 1);

    uint64_t end = tree_build(&tree, &machine.bus, address, &error);

    if (end)
        CLAIM(address >= MACHINE_RAM_BASE && end > address &&
                  end - MACHINE_RAM_BASE <= machine.bus.ram.size,
              "it ends in RAM");
}
