"""What gives a `Call` its sockets and its clock: one loop, and an adapter for each HTTP library."""
