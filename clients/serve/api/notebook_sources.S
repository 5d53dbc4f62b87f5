/* The notebook's Python sources, as strings. They reach a sandbox as the arguments of python3. */

.macro source name, file
    .globl \name
\name:
    .incbin "\file"
    .byte 0
.endm

    .section .rodata
    source cells_source, apps/notebook/cells.py
    source cell_charts_source, apps/interpreter/cell_charts.py
    source cell_results_source, apps/interpreter/cell_results.py

    .section .note.GNU-stack, "", %progbits
