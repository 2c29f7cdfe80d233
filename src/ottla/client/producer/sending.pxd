# C types for sending.py.

from ottla.client.producer.accumulator cimport Accumulator
from ottla.client.producer.delivery cimport Delivery
