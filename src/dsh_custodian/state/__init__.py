"""What this product stores in a home. Every document has an explicit schema and a version."""
