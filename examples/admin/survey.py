"""Asks several questions at once, and makes do with the brokers that answer: python survey.py localhost:9092"""

import asyncio
import sys

import ottla


async def main() -> None:
    async with ottla.AsyncAdmin(sys.argv[1]) as admin:
        folders, groups, transactions, moves = await asyncio.gather(
            admin.describe_log_dirs(partial=True),
            admin.list_groups(partial=True),
            admin.list_transactions(["Ongoing"], partial=True),
            admin.list_reassignments(),
        )
    for broker_id, of_broker in folders.items():
        for folder in of_broker:
            print(f"broker {broker_id} keeps {len(folder.replicas)} replicas in {folder.path}")
    for broker_id, error in folders.errors.items():
        print(f"broker {broker_id} did not answer: {error}")
    print(f"{len(groups)} groups, {len(transactions)} open transactions, {len(moves)} partitions being moved")


asyncio.run(main())
