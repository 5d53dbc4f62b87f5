/* Block moves by the string instructions, which leave the application's vector registers alone. */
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

    /*
     * AMD's `rep movsb` is 20 times slower if the target lies 1 to 31 bytes further into its page
     * than the source. That is so for a read into any large buffer from malloc.
     */
    lea -1(%rdi), %ecx
    sub %esi, %ecx
    and $4095, %ecx
    cmp $31, %ecx
    jae 2f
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

2:  mov %rdx, %rcx
    rep movsb
    ret

memset:
    mov %rdi, %r8
    mov %esi, %eax
    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret
