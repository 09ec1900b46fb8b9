"""Bytes and names, on disks, in archives and on servers."""
