/* From a bundle and the operator's word to an image and the `cordon run` command that runs it. */
#pragma once

#include "clients/oci/bundle.h"
#include "clients/oci/container.h"
#include "clients/oci/operator.h"

struct oci_task {
    json_t *argv;    /* it names descriptors, which are left open across exec */
    json_t *notices; /* sentences for the container's stderr */
    bool has_network;
};

bool task_prepare(struct oci_task *task, const struct container *container,
                  const struct bundle *bundle, const struct operator_config *config,
                  struct error *error);
