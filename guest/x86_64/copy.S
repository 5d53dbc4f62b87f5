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
    mov %rdx, %rcx
    rep movsb
    ret

memset:
    mov %rdi, %r8
    mov %esi, %eax
    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret
