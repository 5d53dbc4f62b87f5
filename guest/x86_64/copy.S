/*
 * Block moves that leave the application's vector registers alone.
 *
 * No byte is stored twice, as the usual overlapping tails would have it: a thread on another vCPU
 * may see the first store, and put the memory to a new use before the second.
 */

/* Below this many bytes, ordinary moves are done before a string instruction has got started. */
#define SHORT 256

/* `register` is `size` bytes wide. */
.macro copy_if_left size, register
    cmp $\size, %rdx
    jb .Lless\@
    mov (%rsi), \register
    mov \register, (%rdi)
    add $\size, %rsi
    add $\size, %rdi
    sub $\size, %rdx
.Lless\@:
.endm

    .text
    .globl memcpy, memmove, memset

memmove:
    mov %rdi, %rax
    sub %rsi, %rax
    cmp %rdx, %rax
    jae memcpy
    /* The end of the source would be overwritten first. A backward `rep movs` is very slow. */
    mov %rdi, %rax
1:  cmp $8, %rdx
    jb 2f
    sub $8, %rdx
    mov (%rsi, %rdx), %rcx
    mov %rcx, (%rdi, %rdx)
    jmp 1b
2:  test %rdx, %rdx
    jz 3f
    dec %rdx
    mov (%rsi, %rdx), %cl
    mov %cl, (%rdi, %rdx)
    jmp 2b
3:  ret

memcpy:
    mov %rdi, %rax
    cmp $SHORT, %rdx
    jb .Lcopy_by_words

    /*
     * AMD's `rep movsb` is 20 times slower if the target lies 1 to 31 bytes further into its page
     * than the source. That is so for a read into any large buffer from malloc.
     */
    lea -1(%rdi), %ecx
    sub %esi, %ecx
    and $4095, %ecx
    cmp $31, %ecx
    jb .Lcopy_by_words

    mov %rdx, %rcx
    rep movsb
    ret

.Lcopy_by_words:
1:  cmp $32, %rdx
    jb 2f
    mov (%rsi), %rcx
    mov 8(%rsi), %r8
    mov 16(%rsi), %r9
    mov 24(%rsi), %r10
    mov %rcx, (%rdi)
    mov %r8, 8(%rdi)
    mov %r9, 16(%rdi)
    mov %r10, 24(%rdi)
    add $32, %rsi
    add $32, %rdi
    sub $32, %rdx
    jmp 1b
2:  copy_if_left 8, %rcx
    copy_if_left 8, %rcx
    copy_if_left 8, %rcx
    copy_if_left 4, %ecx
    copy_if_left 2, %cx
    copy_if_left 1, %cl
    ret

memset:
    mov %rdi, %r8
    movzbl %sil, %eax
    cmp $SHORT, %rdx
    jb .Lfill_by_words

    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret

.Lfill_by_words:
    mov $0x0101010101010101, %rcx
    imul %rcx, %rax
1:  cmp $8, %rdx
    jb 2f
    sub $8, %rdx
    mov %rax, (%rdi, %rdx)
    jmp 1b
2:  test %rdx, %rdx
    jz 3f
    dec %rdx
    mov %al, (%rdi, %rdx)
    jmp 2b
3:  mov %r8, %rax
    ret
