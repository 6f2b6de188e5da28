"""Makes system calls that a box forbids, through both entry points, and prints how each ended."""
import ctypes
import errno
import mmap
import os
import platform
import struct

libc = ctypes.CDLL(None, use_errno=True)
X86 = platform.machine() == "x86_64"


def native(number, *args):
    result = libc.syscall(*(ctypes.c_long(value) for value in (number, *args, 0, 0, 0, 0, 0)))
    return result if result >= 0 else -ctypes.get_errno()


def legacy(number, *args):
    """push rbx; mov eax, ebx, ecx, edx, esi, edi; int 0x80; pop rbx; ret"""
    values = (number, *args, 0, 0, 0, 0, 0)
    moves = b"".join(bytes([op]) + struct.pack("<I", value & 0xFFFFFFFF) for op, value in zip(b"\xb8\xbb\xb9\xba\xbe\xbf", values))
    page = mmap.mmap(-1, 4096, prot=7)
    page.write(b"\x53" + moves + b"\xcd\x80\x5b\xc3")
    return ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()


# Name, number on x86-64, i386 and arm64, arguments.
CALLS = [
    ("getpid", 39, 20, 172, ()),
    ("tcp", 41, 359, 198, (2, 1, 0)),
    ("ptrace", 101, 26, 117, (2, 0)),
    ("process_vm_readv", 310, 347, 270, ()),
    ("process_vm_writev", 311, 348, 271, ()),
    ("pidfd_getfd", 438, 438, 438, (-1,)),
    ("bpf", 321, 357, 280, (-1,)),
    ("io_uring_setup", 425, 425, 425, ()),
    ("mount", 165, 21, 40, (1, 1, 1)),
    ("open_tree", 428, 428, 428, (-1,)),
    ("setns", 308, 346, 268, (-1,)),
    ("unshare", 272, 310, 97, (0x10000000,)),
    ("clone", 56, 120, 220, (0x10000200,)),
    ("clone3", 435, 435, 435, ()),
    ("keyctl", 250, 288, 219, (-1,)),
    ("vsock", 41, 359, 198, (40, 1, 0)),
    ("vsock_high_bits", 41, 359, 198, (1 << 32 | 40, 1, 0)),
    ("packet", 41, 359, 198, (17, 3, 0)),
    ("raw", 41, 359, 198, (2, 3, 1)),
    ("raw6", 41, 359, 198, (10, 3, 58)),
]


def outcome(call, number, args):
    child = os.fork()
    if child == 0:
        os._exit(max(0, -call(number, *args)))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return errno.errorcode.get(code, "ok" if code == 0 else f"signal{-code}")


for name, x86_64, i386, arm64, arguments in CALLS:
    ways = [(native, x86_64), (legacy, i386)] if X86 else [(native, arm64)]
    print(name, *sorted({outcome(call, number, arguments) for call, number in ways}))
