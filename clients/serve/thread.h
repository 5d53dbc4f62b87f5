/* Threads and their locks. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/macros.h"

/* Starts a thread that nobody waits for. False, with errno, if the host has no room for one. */
bool thread_start(void *(*run)(void *argument), void *argument);

pthread_mutex_t *mutex_lock(pthread_mutex_t *mutex);
void mutex_unlock(pthread_mutex_t **mutex);

/* Holds the mutex until the end of the enclosing block. */
#define HOLD(mutex) CLEANUP(mutex_unlock) pthread_mutex_t *held = mutex_lock(mutex)
