"""Every call that depends on the operating system, the scheduler or the host program."""
