"""The demo's traffic. As a program, this module is the process that makes it.

| group            | shows                                                        |
| `order-service`  | transactions, and a delayed time-out that a payment cancels  |
| `receipts`       | retries and dead letters                                     |
| `analytics`      | lag that builds up in each rush, and is worked off after it  |
| `nightly-export` | a group without members, whose lag only grows                |
"""

import asyncio
import itertools
import math
import os
import random
import secrets
import time
from typing import Literal

import msgspec

import ottla
from ottla.cli.companion import run_companion

_TOPICS = {"order-events": 6, "order-status": 3, "payments": 3, "page-views": 6, "ledger": 1}
_PRODUCTS = {"kettle": 3900, "teapot": 2450, "green tea": 680, "mug": 1200, "strainer": 450}
_CUSTOMERS = ("ada", "grace", "alan", "edsger", "barbara", "donald", "radia", "leslie")
_PAYMENT_TIME_S = 90
_RUSH_PERIOD_S = 90
_TICK_S = 0.5


class Event(msgspec.Struct):
    order_id: str
    kind: Literal["placed", "paid", "timed out"]
    customer: str
    product: str


class Payment(msgspec.Struct):
    order_id: str
    cents: int
    email: str


class PageView(msgspec.Struct):
    customer: str
    path: str


def follow_order(event: Event, out: ottla.Outbox) -> None:
    order_id = event.order_id
    if event.kind == "placed":
        time_out = msgspec.structs.replace(event, kind="timed out")
        out.send("order-events", time_out, key=order_id, delay=_PAYMENT_TIME_S, delay_id=order_id)
    elif event.kind == "paid":
        out.cancel_delayed("order-events", order_id)
    status = {"placed": "awaiting payment", "paid": "paid", "timed out": "cancelled"}[event.kind]
    out.send("order-status", {"status": status, "customer": event.customer}, key=order_id)


def mail_receipt(payment: Payment) -> None:
    if "@" not in payment.email:
        raise ValueError(f"{payment.email!r} is not an email address")


async def count_view(view: PageView) -> None:
    await asyncio.sleep(0.025)  # Slower than a rush, and faster than the average.


async def _take_orders(servers: str) -> None:
    async with (
        ottla.AsyncProducer(servers, client_id="checkout", key_serializer=str, value_serializer=Event) as orders,
        ottla.AsyncProducer(servers, client_id="bank", key_serializer=str, value_serializer=Payment) as bank,
    ):
        for number in itertools.count():
            customer, product = random.choice(_CUSTOMERS), random.choice(list(_PRODUCTS))
            order_id = f"order-{secrets.token_hex(3)}"
            await orders.send("order-events", Event(order_id, "placed", customer, product), key=order_id)
            await asyncio.sleep(_TICK_S)
            if number % 5 != 1:
                email = f"{customer} at example.com" if number % 40 == 0 else f"{customer}@example.com"
                payment = Payment(order_id, _PRODUCTS[product], email)
                await bank.send("payments", payment, key=order_id, headers={"method": b"card"})
                await orders.send("order-events", Event(order_id, "paid", customer, product), key=order_id)


async def _browse(servers: str) -> None:
    began_s = time.monotonic()
    async with ottla.AsyncProducer(servers, client_id="website", key_serializer=str, value_serializer=PageView) as site:
        while True:
            per_second = 32 + 28 * math.sin(2 * math.pi * (time.monotonic() - began_s) / _RUSH_PERIOD_S)
            for customer in random.choices(_CUSTOMERS, k=round(per_second * _TICK_S)):
                view = PageView(customer, f"/products/{random.choice(list(_PRODUCTS)).replace(' ', '-')}")
                await site.send("page-views", view, key=f"visit-{random.randrange(1000):03}")
            await asyncio.sleep(_TICK_S)


async def _keep_books(servers: str) -> None:
    """Slowly, so that there is always an open transaction to look at."""
    async with ottla.AsyncProducer(servers, transactional_id="bookkeeper", value_serializer=int) as books:
        while True:
            cents = random.choice(list(_PRODUCTS.values()))
            async with books.transaction():
                await books.send("ledger", -cents, key=b"stock")
                await asyncio.sleep(8)
                await books.send("ledger", cents, key=b"sales")


async def _set_up(servers: str) -> None:
    async with ottla.AsyncAdmin(servers) as admin:
        existing = await admin.list_topics()
        for name, partitions in _TOPICS.items():
            if name not in existing:
                configs = {"cleanup.policy": "compact,delete"} if name == "order-status" else {}
                await admin.create_topic(name, partitions=partitions, configs=configs)
        starts = {ottla.TopicPartition("payments", number): 0 for number in range(_TOPICS["payments"])}
        await admin.alter_group_offsets("nightly-export", starts)


async def _trade(servers: str) -> None:
    await _set_up(servers)
    app = ottla.App(servers)
    app.listener("order-events", group_id="order-service", exactly_once=True, commit_interval=1)(follow_order)
    app.listener("payments", group_id="receipts", retries=[0.1, 0.5])(mail_receipt)
    app.listener("page-views", group_id="analytics")(count_view)
    await asyncio.gather(app.serve(), _take_orders(servers), _browse(servers), _keep_books(servers))


async def _trade_until_stopped(servers: str, stop: asyncio.Event) -> None:
    trading, stopping = asyncio.create_task(_trade(servers)), asyncio.create_task(stop.wait())
    await asyncio.wait([trading, stopping], return_when=asyncio.FIRST_COMPLETED)
    if stop.is_set():
        os._exit(0)  # The brokers have gone, so a flush or a drain could only wait.
    trading.result()


if __name__ == "__main__":
    run_companion(str, _trade_until_stopped)
