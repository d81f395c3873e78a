"""The checkpoint's format, where checkpoints are kept, and which configs can resume one."""
