"""The async face, for Trio and asyncio."""
