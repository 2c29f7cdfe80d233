"""Where each leader epoch's records begin: what a reader needs to find the point at which two logs part (KIP-101)."""

from collections.abc import Iterable

NO_EPOCH = -1


class LeaderEpochs:
    def __init__(self, starts: Iterable[tuple[int, int]] = ()) -> None:
        self.starts = list(starts)  # Epoch and first offset, both rising.
        self.latest = self.starts[-1][0] if self.starts else NO_EPOCH

    def begin(self, epoch: int, offset: int) -> None:
        self.starts = [start for start in self.starts if start[0] < epoch]
        self.starts.append((epoch, offset))
        self.latest = epoch

    def epoch_at(self, offset: int) -> int:
        return next((epoch for epoch, start in reversed(self.starts) if start <= offset), NO_EPOCH)

    def end_of(self, epoch: int, log_end_offset: int) -> tuple[int, int]:
        """The latest epoch with records that is not after `epoch`, and the offset after its last record.

        If there is none, `epoch` itself and the offset where the log's first epoch begins.
        """
        end_offset = log_end_offset
        for known, start in reversed(self.starts):
            if known <= epoch:
                return known, end_offset
            end_offset = start
        return epoch, end_offset

    def drop_before(self, offset: int) -> None:
        if not self.starts or self.starts[0][1] > offset or (len(self.starts) == 1 and self.starts[0][1] == offset):
            return
        later = [start for start in self.starts if start[1] > offset]
        self.starts = [(self.epoch_at(offset), offset), *later]

    def as_kafka_checkpoint(self) -> bytes:
        lines = ["0", str(len(self.starts)), *(f"{epoch} {offset}" for epoch, offset in self.starts)]
        return "\n".join([*lines, ""]).encode()
