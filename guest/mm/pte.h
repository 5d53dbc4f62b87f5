/*
 * Page table entries, as portable code sees them. An entry is zero, or holds one reference to a
 * page; under PROT_NONE it still does, without being present. The CPU's header defines:
 *
 *   entry_make(page, protection)   an entry that allows those PROT_* accesses
 *   entry_page(entry)              its page
 *   entry_is_present(entry)        whether it allows any access
 *   entry_is_writable(entry)
 *   entry_without_write(entry)
 *   entry_of_file(entry)           marked as mapping the page cache's page, not the space's own
 *   entry_is_file(entry)
 */
#pragma once

#if defined(__x86_64__)
#include "guest/x86_64/pte.h"
#else
#error "the guest kernel has no page tables for this CPU"
#endif
