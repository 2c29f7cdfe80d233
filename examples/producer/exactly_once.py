"""Reads, transforms and writes, so that each input has one output whatever crashes."""

import sys

import ottla

with ottla.Producer(sys.argv[1]) as source:
    for word in (b"one", b"two", b"three"):
        source.send("words", word)

with (
    ottla.Producer(sys.argv[1], transactional_id="shouter-1") as producer,
    ottla.Consumer(
        sys.argv[1],
        ["words"],
        group_id="shouters",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
    ) as consumer,
):
    producer.init_transactions()  # Ends what an earlier run left open, which the consumer would wait for.
    done = 0
    while done < 3:
        records = consumer.poll(timeout=1.0)
        try:
            with producer.transaction(consumer):
                for record in records:
                    producer.send("shouts", record.value and record.value.upper())
        except ottla.TransactionAborted as error:
            print(error)  # The consumer has been rewound, so the next poll brings the same records.
        else:
            done += len(records)
print(done, "words were shouted")
