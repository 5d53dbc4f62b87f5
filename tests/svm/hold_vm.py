"""Leaves an idle VM open for as long as the rig runs.

Linux patches its own code when KVM's first VM or vCPU appears, and when its last goes. With a thread
for each CPU, QEMU 7.2 can go on running the breakpoint that such a patch passes through, and the rig
hangs. While this VM exists, the tests' VMs cause no such patch. Like theirs, it has no APIC.
"""

import fcntl
import os
import signal

KVM_CREATE_VM = 0xAE01
KVM_CREATE_VCPU = 0xAE41

vm = fcntl.ioctl(os.open("/dev/kvm", os.O_RDWR), KVM_CREATE_VM, 0)
fcntl.ioctl(vm, KVM_CREATE_VCPU, 0)
if os.fork() == 0:
    os.setsid()
    signal.pause()
