/* What the linker adds to the ThreadSanitizer build of cordon, by --wrap. */
#include <pthread.h>

#include "base/jail.h"

__typeof__(jail_enter) __wrap_jail_enter;
__typeof__(pthread_mutex_lock) __wrap_pthread_mutex_lock, __wrap_pthread_mutex_unlock;
const char *__tsan_default_options(void);

/* The monitor has no environment to take these from. */
const char *__tsan_default_options(void)
{
    return "halt_on_error=1";
}

/* A jail would kill the sanitizer. */
bool __wrap_jail_enter(const struct jail *jail, struct error *error)
{
    (void)jail, (void)error;
    return true;
}

/* Only the build that must be caught is linked to these two. */

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    (void)mutex;
    return 0;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    (void)mutex;
    return 0;
}
