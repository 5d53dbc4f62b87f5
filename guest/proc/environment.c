#include "guest/proc/environment.h"

#include "guest/abi/machine.h"
#include "guest/drivers/virtio.h"
#include "guest/fs/trust/trust.h"
#include "guest/kernel/boot.h"
#include "guest/lib/string.h"

const char *environment_find(const char *strings, size_t size, const char *name)
{
    size_t length = strlen(name);
    for (size_t at = 0; at < size; at += strlen(strings + at) + 1)
        if (strncmp(strings + at, name, length) == 0 && strings[at + length] == '=')
            return strings + at + length + 1;
    return NULL;
}

void environment_add_default(struct text *env, const char *name, const char *value)
{
    if (!environment_find(env->data, env->size, name))
        text_printf(env, "%s=%s%c", name, value, '\0');
}

void environment_make(struct text *env)
{
    text_append(env, boot.env.data, boot.env.size);

    /* Docker's values. */
    environment_add_default(env, "PATH",
                            "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    environment_add_default(env, "HOME", boot.user.home);
    environment_add_default(env, "HOSTNAME", HOST_NAME);
    if (virtio_find(MACHINE_ROLE_STDIO, NULL)->terminal)
        environment_add_default(env, "TERM", "xterm");

    trust_add_variables(env);
}
