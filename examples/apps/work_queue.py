"""A work queue that a group shares: any number of workers, each busy with several jobs at once.

ottla topics create jobs --partitions 6
ottla run work_queue:app --processes 3 -b localhost:9092
python work_queue.py localhost:9092      # Adds 100 jobs, of which one cannot be done.
ottla dlt list jobs
"""

import asyncio
import os
import sys
from dataclasses import dataclass

import ottla

app = ottla.App()


@dataclass
class Job:
    id: int
    width: int
    height: int


@app.listener(
    "jobs", group_id="thumbnails", concurrency=8, order=None, retry_topics=[1, 30], never_retry=ZeroDivisionError
)
async def make_thumbnail(job: Job, out: ottla.Outbox) -> None:
    await asyncio.sleep(0.02)  # As if it fetched the picture.
    out.send("thumbnails", {"job": job.id, "height": 128 * job.height // job.width, "worker": os.getpid()})


if __name__ == "__main__":
    with ottla.Producer(sys.argv[1], key_serializer=str, value_serializer=Job) as producer:
        for number in range(100):
            producer.send("jobs", Job(number, width=8 * number, height=600), key=str(number))
    print("Added 100 jobs.")
