"""Puts a staged segment in the place of its group. A checkpoint that describes it is the one step that decides."""

import msgspec

from ottla.storage.checkpoint import checkpoint_path, encode_checkpoint
from ottla.storage.compaction.leftovers import settle
from ottla.storage.compaction.source import Source
from ottla.storage.compaction.staging import StagedSegment
from ottla.storage.errors import disk_failure
from ottla.storage.files import draft_file, publish_draft, sync_folder
from ottla.storage.flushing import checkpoint_locked
from ottla.storage.log import GAPS_FILE
from ottla.storage.segment import Segment, offsets_named


async def swap(source: Source, staged: StagedSegment) -> None:
    """Files are only renamed and unlinked, so a reply under way keeps what it had. An OSError changes nothing."""
    log, group = source.log, staged.group
    host, path = log.files.host, checkpoint_path(log.folder)
    summary, files = await staged.finish()
    async with log.lock:
        source.check()
        before, first = await checkpoint_locked(log), log.segments.index(group[0])
        summaries = [*before.segments[:first], summary, *before.segments[first + len(group) :]]
        cleaning = msgspec.structs.replace(log.cleaning, swap_token=staged.token)
        after = msgspec.structs.replace(before, segments=summaries, cleaning=cleaning)

        def prepare() -> None:
            # These may show a transaction as open whose marker is about to go.
            for offset in offsets_named(host.disk.list_folder(log.folder), ".snapshot"):
                if offset < summary.end_offset:
                    host.disk.remove(log.snapshot_path(offset))
            host.disk.open(f"{log.folder}/{GAPS_FILE}", create=True)
            draft_file(host.disk, path, encode_checkpoint(after))
            sync_folder(host.disk, log.folder)

        def commit() -> None:
            try:
                publish_draft(host.disk, path)
                settle(host.disk, log.folder, after)
            except OSError as error:
                raise disk_failure(f"swap segments in {log.folder}", error) from error

        await host.workers.run(prepare)
        source.check()
        segment = Segment(log.files, log.folder, summary, log.config.index_interval_bytes, index_is_trusted=True)
        segment.is_checkpointed = True
        for replaced in group:
            replaced.close()
        log.segments[first : first + len(group)] = [segment]
        log.cleaning = cleaning
        with log.files.standing_in(dict(zip(segment.paths, files, strict=True))):
            await host.workers.run(commit)
