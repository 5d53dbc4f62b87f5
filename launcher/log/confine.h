/*
 * The jail of `cordon log` and of the signer of receipts. Logs, receipts and the facts of a run
 * hold text of the guest's, or are a stranger's altogether. So each opens its files, and enters
 * this before it parses any.
 */
#pragma once

#include "base/error.h"

/* Afterwards the process can only read what it has open, and print. */
bool audit_confine(struct error *error);
