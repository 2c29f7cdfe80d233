"""What each page shows and each action does: `async def view(watch, query) -> record`, with no HTTP and no HTML."""
