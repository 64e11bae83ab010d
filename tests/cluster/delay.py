"""delay.py MS SWITCH PORT HOST: a cable between two tap devices that holds frames back on their way to HOST."""

import ctypes
import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

CLONE_NEWNET, TUNSETIFF, TAP_WITHOUT_HEADER = 0x40000000, 0x400454CA, 0x1002


def open_tap(namespace, name):
    assert ctypes.CDLL(None).setns(os.open(f"/run/netns/{namespace}", os.O_RDONLY), CLONE_NEWNET) == 0
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_WITHOUT_HEADER))
    return tap


def relay(seconds, switch, host):
    held = deque()
    while True:
        wait = max(0, held[0][0] - time.monotonic()) if held else None
        with suppress(OSError):  # a device that is not up yet drops the frame
            for tap in select.select([switch, host], [], [], wait)[0]:
                frame = os.read(tap, 1 << 16)
                held.append((time.monotonic() + seconds, frame)) if tap == switch else os.write(switch, frame)
            while held and held[0][0] <= time.monotonic():
                os.write(host, held.popleft()[1])


if __name__ == "__main__":
    relay(float(sys.argv[1]) / 1000, open_tap(*sys.argv[2:4]), open_tap(sys.argv[4], "eth0"))
