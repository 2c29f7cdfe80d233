"""Everything outside the program, as one injected object: time, chance, network, disk and worker threads.

Code that reaches the world only through a Host can share a process with other brokers, have its time moved by a
test, and be replayed from a seed.
"""

from ottla.host.clock import Clock, Timer
from ottla.host.disk import Disk, File, FileRegion, Lock
from ottla.host.host import Host, system_host
from ottla.host.network import Network
from ottla.host.workers import Workers

__all__ = ["Clock", "Disk", "File", "FileRegion", "Host", "Lock", "Network", "Timer", "Workers", "system_host"]
