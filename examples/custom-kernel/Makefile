CORDON_SOURCE := ../..

kernel.elf: start.S kernel.c kernel.ld
	$(CC) -I$(CORDON_SOURCE) -O1 -Wall -Wextra -ffreestanding -fPIE -fno-stack-protector \
		-mgeneral-regs-only -nostdlib -static -no-pie -Wl,--no-relax,--no-warn-rwx-segments \
		-Wl,--build-id=none -T kernel.ld start.S kernel.c -o $@
