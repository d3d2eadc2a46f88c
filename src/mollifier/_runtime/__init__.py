"""What both interpreters stand on: files, storage, progress, threads and processes."""
