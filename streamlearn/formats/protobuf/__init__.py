"""Protocol Buffers, in the schema registry's wire format."""
