"""What a serving process holds, whatever the protocol: its caches, queues, threads and write buffer."""
