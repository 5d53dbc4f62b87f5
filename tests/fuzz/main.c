/* libFuzzer's entry. All targets are in one program, and FUZZ_TARGET chooses among them. */
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size);

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static const struct target *chosen;
    for (size_t i = 0; !chosen && i < fuzz_target_count; i++)
        if (strcmp(fuzz_targets[i].name, getenv("FUZZ_TARGET") ?: "") == 0)
            chosen = &fuzz_targets[i];
    REQUIRE(chosen);
    chosen->run((struct input){data, size});
    return 0;
}
