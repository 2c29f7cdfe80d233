"""Sends records, and waits for the place of one."""

import sys
import time

import ottla

with ottla.Producer(sys.argv[1]) as producer:
    producer.send("orders", b"placed", key=b"42", headers={"source": "shop"})
    sent = producer.send("orders", b"paid", key=b"42", timestamp=int(time.time() * 1000) - 500)
    print(sent.result())
