"""Bytes in which every block says which download it is of, and where it belongs."""

BLOCK = 4096


def pattern(download, start, length):
    blocks = range(start // BLOCK, (start + length) // BLOCK)
    return b"".join((download.to_bytes(4) + block.to_bytes(4)) * (BLOCK // 8) for block in blocks)
