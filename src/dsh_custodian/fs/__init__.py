"""File operations that every other package shares: durable writes, atomic moves, sizes and stored documents."""
